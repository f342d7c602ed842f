from http.cookies import SimpleCookie
from typing import Any

class HttpRequest:
    META: dict[str, object]
    body: bytes
    path: str
    scheme: str | None
    user: Any

class HttpResponse:
    cookies: SimpleCookie
    url: str  # Only redirects have it.
    def __init__(self, content: bytes, *, status: int) -> None: ...
    def __setitem__(self, header: str, value: str) -> None: ...
