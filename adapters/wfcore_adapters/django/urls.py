"""The console, for `path("ops/", include("wfcore_adapters.django.urls"))`."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import resolve_url
from django.urls import re_path

from wfcore_adapters.console.access import EveryRole, User
from wfcore_adapters.console.django import ConsoleOptions, console_view, left_alone
from wfcore_adapters.django.project import project_engine
from wfcore_adapters.django.setting import imported, section


def groups_as_roles(request: HttpRequest) -> User | None:
    user = request.user
    if not (user.is_authenticated and user.is_active):
        return None
    roles = EveryRole() if user.is_superuser else user.groups.values_list("name", flat=True)
    return User(f"user:{user.pk}", roles)


_GIVEN = section("console", known=["authenticate", *ConsoleOptions.__annotations__])
_AUTHENTICATE = imported(_GIVEN.pop("authenticate", groups_as_roles))


@lru_cache(maxsize=64)
def _view_with(**options: Any) -> Callable[..., HttpResponse]:
    return console_view(project_engine(), authenticate=_AUTHENTICATE, **options)


def console(request: HttpRequest, /, **parameters: object) -> HttpResponse:
    """A URL's name can be resolved only now, and the result depends on the request's language and script prefix."""
    options = {"login_url": settings.LOGIN_URL, "home_url": "/"} | _GIVEN
    links = {name: resolve_url(url) for name, url in options.items() if name.endswith("_url") and url}
    return _view_with(**options | links)(request, **parameters)


app_name = "wfcore"
urlpatterns = [re_path(r"^(?P<path>.*)$", left_alone(console), name="console")]
