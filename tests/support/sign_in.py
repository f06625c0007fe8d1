"""Steps of signing in, for tests of access itself."""

from datetime import timedelta

import pyotp
import time_machine
from django.test import Client
from django.utils import timezone

from apps.access.services import decisions, requests
from apps.audit.actors import operator
from tests.support.world import PASSWORD, TOTP_SECRET


def later(**interval):
    return time_machine.travel(timezone.now() + timedelta(**interval))


def give_password(user, password=PASSWORD, client=None, **request):
    """Returns the client, and the answer to its password."""
    client = client or Client()
    return client, client.post("/account/login/", {"login": user.email, "password": password}, **request)


def give_code(client, code=None, **request):
    return client.post(
        "/account/2fa/authenticate/", {"code": code or pyotp.TOTP(TOTP_SECRET).now()}, **request
    )


def is_signed_in(client):
    return client.get("/account/").status_code == 200


def use_link(token, password="a new and longer password"):
    client = Client()
    return client, client.post(f"/invitation/{token}", {"password": password, "password_again": password})


def history_of(user):
    return list(user.access_changes.order_by("at").values_list("kind", flat=True))


def apply_requests():
    for request in requests.pending():
        decisions.decide_as_operator(request, requests.Status.APPLIED, reason="Test set-up", actor=operator())
