"""Reads how people sign in from the environment."""

import os
from dataclasses import dataclass, field
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from django.core.exceptions import ImproperlyConfigured

LOOPBACK = ("127.0.0.1", "localhost", "::1")

# A role on the organisation or, after a colon, on the space with that slug.
MappedRole = Annotated[
    str, msgspec.Meta(pattern=r"^(admin|security|integration|review|analysis)(:[a-z][a-z0-9-]+)?\Z")
]


@dataclass(frozen=True)
class SingleSignOn:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    name: str
    scopes: list[str]
    groups_claim: str
    roles: dict[str, list[str]]
    # This is for providers that never send `email_verified`. It admits new people, but never links an
    # existing account.
    admits_unverified: bool


def single_sign_on() -> SingleSignOn | None:
    if not (issuer := _variable("NIADRA_OIDC_ISSUER").rstrip("/")):
        return None
    parts = urlsplit(issuer)
    if not (parts.scheme == "https" and parts.hostname) and not (
        parts.scheme == "http" and parts.hostname in LOOPBACK
    ):
        raise ImproperlyConfigured("NIADRA_OIDC_ISSUER is the provider's https:// address.")
    for name in ("NIADRA_OIDC_CLIENT_ID", "NIADRA_OIDC_CLIENT_SECRET"):
        if not _variable(name):
            raise ImproperlyConfigured(f"NIADRA_OIDC_ISSUER is set, so {name} is needed too.")
    return SingleSignOn(
        issuer=issuer,
        client_id=_variable("NIADRA_OIDC_CLIENT_ID"),
        client_secret=_variable("NIADRA_OIDC_CLIENT_SECRET"),
        name=_variable("NIADRA_OIDC_NAME") or parts.netloc,
        scopes=sorted({"openid", "email", *(_variable("NIADRA_OIDC_SCOPES") or "profile").split()}),
        groups_claim=_variable("NIADRA_OIDC_GROUPS_CLAIM") or "groups",
        roles=_mapped_roles(),
        admits_unverified=_variable("NIADRA_OIDC_ADMIT_UNVERIFIED") == "1",
    )


def scim_tokens() -> list[str]:
    """More than one may be given, so that a token can be replaced without a gap."""
    tokens = _variable("NIADRA_SCIM_TOKEN").replace(",", " ").split()
    if any(len(token) < 32 for token in tokens):
        raise ImproperlyConfigured(
            "NIADRA_SCIM_TOKEN is a random secret of at least 32 characters. `openssl rand -hex 32` makes one."
        )
    return tokens


def proxy_count() -> int:
    count = _variable("NIADRA_PROXY_COUNT") or "0"
    if not count.isdecimal():
        raise ImproperlyConfigured(
            "NIADRA_PROXY_COUNT is how many proxies add to X-Forwarded-For, such as 1."
        )
    return int(count)


def _mapped_roles() -> dict[str, list[str]]:
    try:
        return msgspec.json.decode(_variable("NIADRA_OIDC_ROLES") or "{}", type=dict[str, list[MappedRole]])
    except msgspec.DecodeError as error:
        raise ImproperlyConfigured(
            "NIADRA_OIDC_ROLES is JSON that maps groups to roles, such as "
            f'{{"appsec": ["security"], "bots": ["integration:acme-sandbox"]}}. {error}'
        ) from None


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
