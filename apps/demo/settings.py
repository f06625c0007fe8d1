"""The product's settings, plus the links that sign a visitor in. Only the `demo` command loads them."""

from niadra_console.settings import *  # noqa: F403

ROOT_URLCONF = "apps.demo.urls"
# Cookies are shared between ports, and the demo must not sign anybody out of a real console on this host.
SESSION_COOKIE_NAME = "demo_sessionid"
CSRF_COOKIE_NAME = "demo_csrftoken"
