"""Masks the secrets that a definition names, also in texts that no performer has seen.

The core masks sensitive inputs, but never learns a secret, so this comes before any text reaches it.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from wfcore import Definition
from wfcore.values.masking import Masker
from wfcore_adapters.performers.credentials import Secrets
from wfcore_adapters.performers.network import ProxyUrl
from wfcore_adapters.performers.smtp_url import SmtpUrl

_NOTE = {"base": Secrets.add_base, "sign": Secrets.add_signing_key, "secret": Secrets.add_header}


class _Known(NamedTuple):
    values: list[object]
    for_messages: Masker
    for_data: Masker


class KnownSecrets:
    """Settings are looked up at each call, as the performers do, so a changed secret is masked at once."""

    def __init__(self, settings: Mapping[str, str], smtp: SmtpUrl | None, proxy: ProxyUrl | None) -> None:
        self._settings = settings
        self._smtp = smtp
        self._proxy = proxy
        self._by_version: dict[str, _Known] = {}

    def hide(self, definition: Definition, text: str) -> str:
        """As in `Secrets.mask_message`, URLs are left to the core."""
        return str(self._known(definition).for_messages.value(text, urls=False)) if text else text

    def hide_in_code(self, definition: Definition, code: str) -> str:
        """Conditions test a code, so it stays as it is unless it holds a secret."""
        return code if self._known(definition).for_data.code(code) == code else self.hide(definition, code)

    def _known(self, definition: Definition) -> _Known:
        known = self._by_version.get(definition.version)
        values = [self._setting(name) for name, _ in definition.setting_uses]
        if known is None or known.values != values:
            secrets = Secrets()
            if self._smtp:
                secrets.add_smtp_login(self._smtp)
            if self._proxy and (self._proxy.user or self._proxy.password):
                secrets.add_login(self._proxy.user, self._proxy.password)
            for use, value in zip(definition.setting_uses, values, strict=True):
                if isinstance(value, str):
                    with suppress(ValueError):  # No request can be made with it either.
                        _NOTE[use.attribute](secrets, value.strip())
            known = self._by_version[definition.version] = _Known(values, *secrets.maskers())
        return known

    def _setting(self, name: str) -> object:
        try:
            return self._settings.get(name)
        except Exception:  # The host's vault may be away, which must not cost an outcome.
            return None
