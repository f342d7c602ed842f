import os

SECRET_KEY = os.environ["EXPENSES_SECRET_KEY"]
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
ROOT_URLCONF = "expenses.urls"
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "wfcore_adapters.django",
    "expenses",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True}]
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "/"
WFCORE = {"console": {"logout_url": "logout"}}

if name := os.environ.get("EXPENSES_POSTGRES"):
    DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": name}}
else:
    DATABASES = {
        "default": {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": "expenses.db",
            # A transaction that began by reading could not write once the worker has committed.
            "OPTIONS": {"transaction_mode": "IMMEDIATE"},
        }
    }
