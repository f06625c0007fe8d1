from typing import Any

from niadra_console import environment, sign_in_environment

AUTH_USER_MODEL = "access.User"
AUTHENTICATION_BACKENDS = [
    "allauth.account.auth_backends.AuthenticationBackend",
    "guardian.backends.ObjectPermissionBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 12}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
    {"NAME": "apps.access.passwords.GuessablePasswordValidator"},
]
ANONYMOUS_USER_NAME = None
GUARDIAN_USER_OBJ_PERMS_MODEL = "access.Grant"

SESSION_ENGINE = "apps.access.session_store"
SESSION_SERIALIZER = "apps.access.sessions.EncryptedSerializer"

LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "apps.access.adapters.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGIN_METHODS = {"email"}
# Failed attempts are limited for each account and for each IP address. Wrong passwords and wrong codes are
# counted separately.
ACCOUNT_RATE_LIMITS = {"login_failed": "10/m/ip,5/5m/key,30/6h/key"}
ALLAUTH_TRUSTED_PROXY_COUNT = sign_in_environment.proxy_count()
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
MFA_ADAPTER = "apps.access.adapters.SecondFactorAdapter"
MFA_ALLOW_UNVERIFIED_EMAIL = True
MFA_RECOVERY_CODES_SHOW_ONCE = True
MFA_SUPPORTED_TYPES = ["totp", "webauthn", "recovery_codes"]
MFA_TOTP_ISSUER = "Niadra Console"
MFA_TOTP_TOLERANCE = 1

SSO: Any = sign_in_environment.single_sign_on()
SCIM_TOKENS = sign_in_environment.scim_tokens()
SOCIALACCOUNT_ADAPTER = "apps.access.adapters.SingleSignOnAdapter"
# Behind a proxy that ends TLS, allauth would otherwise give the provider an http:// callback address.
ACCOUNT_DEFAULT_HTTP_PROTOCOL = "https" if environment.public_url().startswith("https://") else "http"
