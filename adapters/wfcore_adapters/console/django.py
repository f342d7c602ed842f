"""The console as a Django view."""

from collections.abc import Callable, Iterable
from io import BytesIO
from typing import Any, TypedDict, Unpack

from django.conf import settings
from django.db.transaction import non_atomic_requests
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from werkzeug.wrappers import Response

from wfcore_adapters.console.access import Identity, User
from wfcore_adapters.console.app import create_app
from wfcore_adapters.engine.facade import Engine
from wfcore_adapters.errors import ConfigurationError

_HOST_REQUEST = "wfcore.django_request"


class ConsoleOptions(TypedDict, total=False):
    login_url: str | None
    logout_url: str | None
    home_url: str | None
    people: Callable[[], Iterable[User]] | None
    operator_role: str
    viewer_role: str
    title: str


def console_view(
    engine: Engine, *, authenticate: Callable[[HttpRequest], Identity], **options: Unpack[ConsoleOptions]
) -> Callable[..., HttpResponse]:
    """A view for `re_path(r"^ops/(?P<path>.*)$", view)`. `options` are those of `create_app`.

    The prefix may have parameters, which `authenticate` finds in `request.resolver_match.kwargs`.
    """
    if not callable(authenticate):
        raise ConfigurationError("authenticate must be a function from a request to a User or None")
    app = create_app(engine, authenticate=lambda asked: authenticate(asked.environ[_HOST_REQUEST]), **options)

    def view(request: HttpRequest, /, path: str = "", **_prefix: object) -> HttpResponse:
        answer = Response.from_app(app, _environ(request, path), buffered=True)
        response = HttpResponse(answer.get_data(), status=answer.status_code)
        for name, value in answer.headers:
            if name == "Set-Cookie":
                response.cookies.load(value)
            else:
                response[name] = value
        if answer.location:  # Django's own redirects have it, and its test client relies on that.
            response.url = answer.location
        return response

    return left_alone(view)


def left_alone(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Without Django's CSRF check and `ATOMIC_REQUESTS`."""
    exempt = csrf_exempt(view)  # The console checks a token of its own.
    # The engine commits by itself. On SQLite it would wait for a transaction that Django holds around the view.
    for database in settings.DATABASES:
        exempt = non_atomic_requests(database)(exempt)
    return exempt


def _environ(request: HttpRequest, path: str) -> dict[str, Any]:
    """Made afresh, since under ASGI there is none, and under WSGI its input may have been read."""
    prefix = request.path.removesuffix(path).rstrip("/")
    return {
        **request.META,
        "SCRIPT_NAME": prefix.encode().decode("latin-1"),
        "PATH_INFO": f"/{path}".encode().decode("latin-1"),
        "CONTENT_LENGTH": str(len(request.body)),
        "wsgi.input": BytesIO(request.body),
        "wsgi.url_scheme": request.scheme,
        _HOST_REQUEST: request,
    }
