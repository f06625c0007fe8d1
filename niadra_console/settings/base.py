import hmac
import os
from pathlib import Path
from urllib.parse import urlsplit

from csp.constants import NONE, SELF

from niadra_console import environment

DATA_DIR = environment.data_dir()
MASTER_KEY = environment.master_key(DATA_DIR)
PUBLIC_URL = environment.public_url()

SECRET_KEY = hmac.new(MASTER_KEY.encode(), b"niadra-console/django-secret-key", "sha256").hexdigest()
DEBUG = False

# A wheel carries templates and static files inside the package; a checkout has them beside it.
PACKAGE_DIR = Path(__file__).resolve().parents[1]
ASSETS_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent

INSTALLED_APPS = [
    "apps.console",
    "apps.api",
    "apps.operations",
    "apps.approvals",
    "apps.evidence",
    "apps.privacy",
    "apps.complaints",
    "apps.measurement",
    "apps.replay",
    "apps.otel",
    "apps.turns",
    "apps.conversations",
    "apps.webhooks",
    "apps.access",
    "apps.spaces",
    "apps.audit",
    "apps.core",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django_htmx",
    "guardian",
    "lucide",
    "rest_framework",
]

MIDDLEWARE = [
    "apps.core.middleware.request_id",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.locale.LocaleMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "apps.console.middleware.PageMiddleware",
]

ROOT_URLCONF = "niadra_console.urls"
WSGI_APPLICATION = "niadra_console.wsgi.application"

DATABASES = {"default": environment.database(DATA_DIR)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
# In the database, so that sign-in throttling is shared by every process and survives Redis.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "core_cache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}

# Pages

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "apps.console.navigation.shell",
            ],
            "builtins": [
                "django.templatetags.i18n",
                "django.templatetags.static",
                "django.contrib.humanize.templatetags.humanize",
                "apps.console.templatetags.console",
            ],
        },
    }
]
FORM_RENDERER = "apps.console.forms.Renderer"

STATIC_URL = "/static/"
STATICFILES_DIRS = [ASSETS_DIR / "static"]
WHITENOISE_USE_FINDERS = True

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English")]
TIME_ZONE = "UTC"

# Security

ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https://")
SESSION_COOKIE_AGE = 12 * 60 * 60

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "img-src": [SELF, "data:"],
        "base-uri": [NONE],
        "object-src": [NONE],
        "frame-ancestors": [NONE],
    }
}

# API

REST_FRAMEWORK = {"UNAUTHENTICATED_USER": None}

# Privacy

PII_MODEL = os.environ.get("NIADRA_PII_MODEL") or "Davlan/bert-base-multilingual-cased-ner-hrl"
WEBHOOK_PRIVATE_NETWORKS = environment.networks("NIADRA_WEBHOOK_PRIVATE_NETWORKS")

# Jobs

CELERY_BROKER_URL = os.environ.get("REDIS_URL") or "memory://"
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
# With a prefetch limit, a thread-pool worker stalls on the in-memory broker.
CELERY_WORKER_PREFETCH_MULTIPLIER = 0

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "apps.core.logs.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "apps": {"level": "INFO"},
        "django": {"handlers": [], "level": "WARNING"},
        # Its warnings quote the path of each 4xx, which is the caller's text.
        "django.request": {"level": "ERROR"},
    },
}
