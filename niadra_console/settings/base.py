import hmac
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from csp.constants import NONE, SELF

from niadra_console import environment

DATA_DIR = environment.data_dir()
MASTER_KEY = environment.master_key(DATA_DIR)
PUBLIC_URL = environment.public_url()
# Empty unless a proxy serves the console under a path, such as /niadra.
PATH_PREFIX = urlsplit(PUBLIC_URL).path

SECRET_KEY = hmac.new(MASTER_KEY.encode(), b"niadra-console/django-secret-key", "sha256").hexdigest()
DEBUG = False

# A wheel carries templates and static files inside the package; a checkout has them beside it.
PACKAGE_DIR = Path(__file__).resolve().parents[1]
ASSETS_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent

INSTALLED_APPS = [
    "apps.demo",
    "apps.console",
    "apps.api",
    "apps.operations",
    "apps.approvals",
    "apps.reviews",
    "apps.scim",
    "apps.evidence",
    "apps.alerts",
    "apps.privacy",
    "apps.complaints",
    "apps.measurement",
    "apps.problems",
    "apps.search",
    "apps.replay",
    "apps.otel",
    "apps.scores",
    "apps.recall",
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
    "apps.api.middleware.skip_page_middleware",
    "django.middleware.locale.LocaleMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "apps.console.posting.repeats.act_once",
    "django.contrib.sessions.middleware.SessionMiddleware",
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
# The cache is in the database, so that all processes share the sign-in limits, with or without Redis.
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

STATIC_URL = f"{PATH_PREFIX}/static/"
STATICFILES_DIRS = [ASSETS_DIR / "static"]
WHITENOISE_USE_FINDERS = True

LANGUAGE_CODE = "en"
LANGUAGES = [("en", "English"), ("pt-br", "Português (Brasil)")]
LOCALE_PATHS = [PACKAGE_DIR / "locale"]
TIME_ZONE = "UTC"

# Security

ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(urlsplit(PUBLIC_URL).hostname or "")
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL.removesuffix(PATH_PREFIX)]
if PATH_PREFIX:
    FORCE_SCRIPT_NAME = SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = LANGUAGE_COOKIE_PATH = PATH_PREFIX
    # Another Django site on the same host would have cookies with the default names.
    SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = "niadra_sessionid", "niadra_csrftoken"
if PUBLIC_URL.startswith("https://"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    # The SDK takes a redirect for success and drops its data.
    SECURE_REDIRECT_EXEMPT = [
        "^" + re.escape(f"{PATH_PREFIX}/".lstrip("/")) + route
        for route in ("v1(/|$)", "(healthz|readyz|metrics)$")
    ]
    SECURE_HSTS_SECONDS = 365 * 24 * 60 * 60
    # These checks ask for HSTS on subdomains and for preloading. We cannot promise that the domain's other
    # hosts use HTTPS.
    SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
CSRF_FAILURE_VIEW = "apps.console.posting.unsent.csrf_failure"
# The prices form posts five fields for each of up to 500 models.
DATA_UPLOAD_MAX_NUMBER_FIELDS = 2600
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

# The default is more than a process can serve, so it refuses nothing that the machine could take.
RATE_LIMIT = environment.positive_integer("NIADRA_RATE_LIMIT", 5000)
METRICS_TOKEN = os.environ.get("NIADRA_METRICS_TOKEN", "").strip()

REST_FRAMEWORK = {"UNAUTHENTICATED_USER": None, "DEFAULT_SCHEMA_CLASS": "apps.api.openapi.ContractSchema"}
SPECTACULAR_SETTINGS = {
    "TITLE": "Niadra Console",
    "VERSION": "1",
    "SERVERS": [{"url": PATH_PREFIX}] if PATH_PREFIX else [],
    "OAS_VERSION": "3.1.0",
    "POSTPROCESSING_HOOKS": [],
    "APPEND_COMPONENTS": {"securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}},
}

# Privacy

PII_MODEL = os.environ.get("NIADRA_PII_MODEL") or "Davlan/bert-base-multilingual-cased-ner-hrl"
WEBHOOK_PRIVATE_NETWORKS = environment.networks("NIADRA_WEBHOOK_PRIVATE_NETWORKS")
TSA_URL, TSA_CERTIFICATES = environment.time_stamping()

# Jobs

CELERY_BROKER_URL = environment.broker_url()
# Other Celery applications and other installations of the console may share the Redis database. This prefix
# keeps our queue apart from theirs, and is the same in every process that has our master key.
_INSTALLATION = hmac.new(MASTER_KEY.encode(), b"niadra-console/broker-prefix", "sha256").hexdigest()[:12]
CELERY_BROKER_TRANSPORT_OPTIONS = {"global_keyprefix": f"niadra-console:{_INSTALLATION}:"}
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
# Celery would otherwise connect to the database anew for each run, several times a second.
CELERY_DB_REUSE_MAX = 10**9
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_CANCEL_LONG_RUNNING_TASKS_ON_CONNECTION_LOSS = True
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
        # Its warnings quote the path of each 4xx request, which may contain the caller's data.
        "django.request": {"level": "ERROR"},
    },
}
