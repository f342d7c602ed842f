"""Reads an HTTP reply's body and `Retry-After`."""

import gzip
import io
import re
import zlib
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from urllib3 import HTTPResponse

from wfcore.json_text import from_json
from wfcore.limits import Limits
from wfcore.values import BadValue, Value

_CHARSET = re.compile(r'charset="?([\w.:-]+)', re.IGNORECASE)
_LONGEST_RETRY_AFTER = timedelta(days=365)


class UnusableReply(Exception):
    """The body is too large, incomplete or unreadable."""


def read_body(response: HTTPResponse, limits: Limits) -> Value:
    """Parsed if it is JSON, else text; None if it is empty."""
    ends_by_closing = response.length_remaining is None and not response.chunked
    body = _read_capped(response, limits.reply_size)
    if not body:
        return None
    body = _decompressed(body, response.headers.get("Content-Encoding", ""), limits.reply_size)
    label = response.headers.get("Content-Type", "").lower()
    charset = _CHARSET.search(label)
    try:
        text = body.decode(charset[1] if charset else "utf-8", "replace").removeprefix("\ufeff")
    except (LookupError, ValueError):  # No such charset.
        text = body.decode("utf-8-sig", "replace")
    # Unlabelled, only an object or a list counts as JSON: the text 1234 is an id as often as a number.
    structured = text.lstrip().startswith(("{", "["))
    if structured or "json" in label:
        try:
            return from_json(text, "its body", limits)
        except BadValue as error:
            if ends_by_closing and structured and "json" in label:
                raise UnusableReply(f"it has no length and seems cut off ({error})") from None
    return text or None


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


def _decompressed(body: bytes, encoding: str, cap: int) -> bytes:
    """Not left to urllib3, which takes a compressed stream that stops early for a whole one."""
    encodings = set(encoding.lower().replace(",", " ").split())
    try:
        if encodings & {"br", "zstd", "compress"}:
            raise UnusableReply(f"it is compressed with {encoding}, which was not asked for")
        if encodings & {"gzip", "x-gzip"}:
            body = gzip.GzipFile(fileobj=io.BytesIO(body)).read(cap + 1)
        elif "deflate" in encodings:
            stream = zlib.decompressobj()
            body = stream.decompress(body, cap + 1)
            if not stream.eof and len(body) <= cap:
                raise EOFError("the stream ends early")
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
