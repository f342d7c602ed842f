from django.conf import settings
from django.contrib.auth.views import LoginView
from django.http import HttpRequest
from django.urls import path, re_path

from expenses import views
from expenses.workflows import engine
from wfcore_adapters.console import User
from wfcore_adapters.console.django import console_view


def signed_in(request: HttpRequest) -> User | None:
    """A user's groups are their roles."""
    user = request.user
    if not user.is_authenticated:
        return None
    roles = [group.name for group in user.groups.all()]
    return User(f"user:{user.pk}", [*roles, "lead", "operator"] if user.is_superuser else roles)


urlpatterns = [
    path("", views.claim),
    path("login/", LoginView.as_view(template_name="form.html")),
    re_path(
        r"^ops/(?P<path>.*)$", console_view(engine(), authenticate=signed_in, login_url=settings.LOGIN_URL)
    ),
]
