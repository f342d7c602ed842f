"""Reads an HTTP reply: its final status, its body and `Retry-After`."""

import gzip
import http.client
import io
import re
import zlib
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from urllib3 import HTTPResponse

from wfcore import Limits
from wfcore.replies import BodyEnd, UnusableReply, read_reply
from wfcore.values import Value
from wfcore_adapters.performers.credentials import Secrets
from wfcore_adapters.performers.sockets import TimedSocket

# Each gives any bytes back unchanged, and shows a secret that is written in it.
_VIEWS = (
    ("utf-8", "surrogateescape"),
    ("latin-1", "strict"),
    ("utf-16-le", "surrogatepass"),
    ("utf-16-be", "surrogatepass"),
)
_LONGEST_RETRY_AFTER = timedelta(days=365)


class FinalResponse(http.client.HTTPResponse):
    def begin(self) -> None:
        # http.client reads past 100 Continue, but would take 102 or 103 for the answer.
        super().begin()
        while 102 <= self.status < 200:
            self.headers = None  # type: ignore[assignment]  # Or it would not begin again.
            super().begin()


def read_body(response: HTTPResponse, wire: TimedSocket, secrets: Secrets, limits: Limits) -> Value | bytes:
    """As `read_reply` gives it, with secrets masked."""
    has_length, headers = response.length_remaining is not None, response.headers
    body = _read_capped(response, limits.reply_size)
    if body and headers.get("Transfer-Encoding", "identity").lower() not in ("identity", "chunked"):
        raise UnusableReply("it has a Transfer-Encoding that was not asked for")
    ending: BodyEnd = "torn" if wire.torn or response.chunked else "closed"
    # If the stream has ended, what passed for the last chunk may be the 0 of a size such as 0a.
    if has_length or (response.chunked and not wire.ended):
        ending = "marked"
    if body or ending != "marked":
        unpacked = _decompressed(body, headers.get("Content-Encoding", ""), limits.reply_size)
        if unpacked is not None:
            body, ending = unpacked, "marked"
    data = read_reply(body, headers.get("Content-Type", ""), ending, limits)
    return _masked_bytes(data, secrets) if isinstance(data, bytes) else secrets.mask_data(data)


def _masked_bytes(body: bytes, secrets: Secrets) -> bytes:
    for codec, errors in _VIEWS:
        end = len(body) - len(body) % len("a".encode(codec))
        body = secrets.mask_data(body[:end].decode(codec, errors)).encode(codec, errors) + body[end:]
    return body


def _too_large(cap: int) -> UnusableReply:
    return UnusableReply(f"it is larger than the reply limit of {cap:,} bytes")


def _read_capped(response: HTTPResponse, cap: int) -> bytes:
    if (response.length_remaining or 0) > cap:
        raise _too_large(cap)
    body = bytearray()
    while chunk := response.read(65536, decode_content=False):
        body += chunk
        if len(body) > cap:
            raise _too_large(cap)
    return bytes(body)


def _decompressed(body: bytes, encoding: str, cap: int) -> bytes | None:
    """None if it is not compressed. urllib3 would take a stream that stops early for a whole one."""
    encodings = set(encoding.lower().replace(",", " ").split())
    try:
        if encodings & {"br", "zstd", "compress"}:
            raise UnusableReply(f"it is compressed with {encoding}, which was not asked for")
        if encodings & {"gzip", "x-gzip"}:
            if not body:
                raise EOFError("the stream is missing")
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(cap + 1)
        elif "deflate" in encodings:
            stream = zlib.decompressobj()
            body = stream.decompress(body, cap + 1)
            if not stream.eof and len(body) <= cap:
                raise EOFError("the stream ends early")
        else:
            return None
    except (OSError, EOFError, zlib.error) as error:
        raise UnusableReply(f"its compressed body is damaged ({error})") from None
    if len(body) > cap:
        raise _too_large(cap)
    return body


def retry_after(headers: Mapping[str, str]) -> timedelta | None:
    """A date counts from the reply's own `Date`, so that the two clocks need not agree."""
    written = headers.get("Retry-After", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", written):
        return timedelta(seconds=min(float(written), _LONGEST_RETRY_AFTER.total_seconds()))
    due = _http_date(written) if written else None
    if due is None:
        return None
    now = _http_date(headers.get("Date", "")) or datetime.now(UTC)
    return min(max(due - now, timedelta()), _LONGEST_RETRY_AFTER)


def _http_date(text: str) -> datetime | None:
    try:
        time = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
