from django.contrib.auth.views import LoginView, LogoutView
from django.urls import include, path

from expenses import views

# Django signs out only on POST, so the console's link leads to a page with a button.
logout = LogoutView.as_view(template_name="logout.html", http_method_names=["get", "post"], next_page="login")

urlpatterns = [
    path("", views.claim),
    path("login/", LoginView.as_view(template_name="form.html"), name="login"),
    path("logout/", logout, name="logout"),
    path("ops/", include("wfcore_adapters.django.urls")),
]
