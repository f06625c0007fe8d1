"""Outgoing e-mail. With no `NIADRA_SMTP_HOST`, none is queued or sent."""

import os
from email.utils import parseaddr

from django.core.exceptions import ImproperlyConfigured

_USUAL_PORTS = {"starttls": "587", "tls": "465", "none": "25"}

_security = os.environ.get("NIADRA_SMTP_SECURITY") or "starttls"
if _security not in _USUAL_PORTS:
    raise ImproperlyConfigured("NIADRA_SMTP_SECURITY is starttls, tls or none.")
_port = os.environ.get("NIADRA_SMTP_PORT") or _USUAL_PORTS[_security]
if not (_port.isdecimal() and 0 < int(_port) < 65536):
    raise ImproperlyConfigured("NIADRA_SMTP_PORT is a number from 1 to 65535.")

EMAIL_HOST = os.environ.get("NIADRA_SMTP_HOST", "")
EMAIL_PORT = int(_port)
EMAIL_HOST_USER = os.environ.get("NIADRA_SMTP_USER", "")
EMAIL_HOST_PASSWORD = os.environ.get("NIADRA_SMTP_PASSWORD", "")
EMAIL_USE_TLS = _security == "starttls"
EMAIL_USE_SSL = _security == "tls"
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = os.environ.get("NIADRA_MAIL_FROM") or "Niadra Console <console@localhost>"

# Each of these mistakes would make every e-mail fail, and the log would not say why, so we refuse to start.
if EMAIL_HOST:
    if bool(EMAIL_HOST_USER) != bool(EMAIL_HOST_PASSWORD):
        raise ImproperlyConfigured("Set both NIADRA_SMTP_USER and NIADRA_SMTP_PASSWORD, or neither.")
    if not (EMAIL_HOST_USER + EMAIL_HOST_PASSWORD).isascii():
        raise ImproperlyConfigured("NIADRA_SMTP_USER and NIADRA_SMTP_PASSWORD take only ASCII characters.")
    if not parseaddr(DEFAULT_FROM_EMAIL)[1]:
        raise ImproperlyConfigured("NIADRA_MAIL_FROM is an address, such as Console <console@example.com>.")
