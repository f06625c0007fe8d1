"""The views that send a person to the single sign-on provider and receive them back."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from allauth.account.utils import get_next_redirect_url
from allauth.socialaccount.adapter import get_adapter
from allauth.socialaccount.providers.openid_connect import views as openid_connect
from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST
from requests import RequestException

from apps.access.adapters import CONFIRM, PROVIDER_ID
from apps.core.errors import NotFound, Unavailable

logger = logging.getLogger(__name__)


@require_POST
def sso_login(request: HttpRequest) -> HttpResponse:
    return _to_provider(request, "login")


@login_required
def sso_confirm(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        return _to_provider(request, CONFIRM, prompt="login", max_age="0")
    return render(request, "account/sso_confirm.html", {"sso_name": _provider(request).name})


def sso_callback(request: HttpRequest, provider_id: str) -> HttpResponse:
    _provider(request)
    with _asking_the_provider():
        return openid_connect.callback(request, provider_id)


def _to_provider(request: HttpRequest, process: str, **parameters: str) -> HttpResponse:
    with _asking_the_provider():
        return _provider(request).redirect(
            request, process, get_next_redirect_url(request), auth_params=parameters
        )


def _provider(request: HttpRequest) -> Any:
    if not settings.SSO:
        raise NotFound(_("Single sign-on is not set up here."))
    return get_adapter().get_provider(request, PROVIDER_ID)


@contextmanager
def _asking_the_provider() -> Iterator[None]:
    """allauth reads the discovery document with no check, so a missing member is a `KeyError`."""
    try:
        yield
    except (RequestException, KeyError) as error:
        cause = f"its answer has no {error}" if isinstance(error, KeyError) else type(error).__name__
        logger.error("The single sign-on provider cannot be used: %s. Check NIADRA_OIDC_ISSUER.", cause)
        raise Unavailable(
            _("The single sign-on provider did not answer. Try again, or use a password.")
        ) from None


urlpatterns = [
    path("account/sso/", sso_login, name="sso_login"),
    path("account/sso/confirm/", sso_confirm, name="sso_confirm"),
    path("account/sso/callback/", sso_callback, {"provider_id": PROVIDER_ID}, name="openid_connect_callback"),
]
