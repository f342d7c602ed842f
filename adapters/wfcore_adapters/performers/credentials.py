"""The texts in which a peer could give a secret back."""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from urllib.parse import unquote, unquote_plus, urlsplit

from wfcore.masking import Masker
from wfcore.values import Value
from wfcore_adapters.performers.smtp_url import SmtpUrl

_SECRET_NAME = re.compile("key|token|secret|sig|pass|pwd|auth|code|session|sid", re.IGNORECASE)
_PAIR = re.compile(r'([\w.-]+)="?([^\s"&;,]+)')
# From this length on, a text will not turn up in a reply by chance.
_TOKEN_LENGTH = 16


def base64_text(text: str) -> str:
    return b64encode(text.encode()).decode()


class Secrets:
    """Collects the secrets of one action, with their parts and encodings.

    A part that may be an ordinary word, such as the user `admin` or the `2` of `?version=2`, is
    masked in messages alone: masking it in outputs would damage the workflow's data.
    """

    def __init__(self) -> None:
        self._everywhere: list[str] = []
        self._in_messages: list[str] = []
        self._logins: list[str] = []

    def add(self, *secrets: str) -> None:
        self._everywhere += secrets

    def add_login(self, user: str, password: str) -> None:
        basic = base64_text(f"{user}:{password}")
        self.add(f"{user}:{password}", basic, basic.rstrip("="))
        # Some services take their key as the user, with no password or a dummy one.
        key_is_user = len(user) >= _TOKEN_LENGTH or not password
        self._add_part(user, key_is_user)
        self._add_part(password, not key_is_user or len(password) > 1)
        self._logins.append(user)

    def add_smtp_login(self, url: SmtpUrl) -> None:
        if url.user:
            self.add_login(url.user, url.password)
            self.add(*map(base64_text, [url.user, url.password, f"\0{url.user}\0{url.password}"]))

    def add_base(self, value: str) -> None:
        url = urlsplit(value)
        self.add_pairs(url.query)
        if url.username or url.password:
            self.add_login(unquote(url.username or ""), unquote(url.password or ""))

    def add_signing_key(self, value: str) -> None:
        self.add(value, value.removeprefix("whsec_").rstrip("="))

    def add_header(self, value: str) -> None:
        scheme, _, token = value.partition(" ")
        self.add(value, token.strip())
        self.add_pairs(value)
        if scheme.lower() == "basic":
            with suppress(ValueError):
                user, _, password = b64decode(token).decode().partition(":")
                self.add_login(user, password)

    def add_pairs(self, text: str) -> None:
        """The values in a query, a cookie or a list of `name="value"`."""
        for name, value in _PAIR.findall(text):
            if value.strip("="):
                is_secret = len(value) >= _TOKEN_LENGTH or _SECRET_NAME.search(name) is not None
                self._add_part(value, is_secret)
                self._add_part(unquote_plus(value), is_secret)

    def _add_part(self, part: str, is_secret: bool) -> None:
        (self._everywhere if is_secret else self._in_messages).append(part)

    def mask_message(self, message: str) -> str:
        """URLs are left to the core: with its query gone, it would not recognise a sensitive one."""
        return str(Masker(self._everywhere + self._in_messages).value(message, urls=False))

    def for_other_texts(self) -> Masker:
        """Leaves out a query's ordinary values, which would garble texts that have nothing to do with it."""
        return Masker(self._everywhere + self._logins)

    def mask_data(self, data: Value) -> Value:
        return Masker(self._everywhere).value(data, urls=False) if self._everywhere else data
