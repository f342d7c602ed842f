"""What keeps other sites from acting in a visitor's name, or reading over their shoulder.

A form must repeat the token in the console's own cookie. That needs no secret and no memory, so any
process can answer any request.
"""

import re
import secrets
from hashlib import blake2b
from typing import Any

from flask import Response, abort, g, request

_COOKIE = "wfcore_console_csrf"
_TOKEN = re.compile(r"[\w-]{43}", re.ASCII)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def same_token(given: str, expected: str) -> bool:
    return given.isascii() and secrets.compare_digest(given, expected)


def csrf_token() -> str:
    if "csrf" not in g:
        held = request.cookies.get(_COOKIE, "")
        g.csrf = held if _TOKEN.fullmatch(held) else secrets.token_urlsafe(32)
    return str(g.csrf)


def owner_mark() -> str:
    """Tells one visitor's forms, drafts and reports from those of the next at the same browser."""
    actor = g.visitor.actor.encode(errors="surrogatepass") if "visitor" in g else None
    return blake2b(actor, digest_size=12).hexdigest() if actor else ""


def cookie_scope() -> dict[str, Any]:
    return {
        "path": request.script_root or "/",
        "secure": request.is_secure,
        "httponly": True,
        "samesite": "Lax",
    }


def refuse_forgery() -> None:
    # A neighbouring subdomain or port can plant a cookie, but it cannot change what the browser says here.
    if request.headers.get("Sec-Fetch-Site", "same-origin") not in ("same-origin", "none"):
        abort(403, "This form was sent from another site, so nothing was changed.")
    if not same_token(request.form.get("csrf", ""), csrf_token()):
        abort(403, "This form has expired, so nothing was changed. Go back, reload the page and try again.")
    if request.form.get("owner", owner_mark()) != owner_mark():
        abort(403, "This form was filled in under another sign-in, so nothing was changed.")


def protect(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    if "csrf" in g and g.csrf != request.cookies.get(_COOKIE):
        response.set_cookie(_COOKIE, g.csrf, **cookie_scope())
    return response
