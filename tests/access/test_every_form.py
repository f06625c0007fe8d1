"""Sends every form of the URL table as browsers really do: twice, reloaded, and after the session has aged or ended."""

import copy
import json
import re
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from html import unescape
from string import Template

import pyotp
import pytest
import time_machine
from django.conf import settings
from django.db import transaction
from django.test import Client

from apps.audit.models import Receipt
from apps.core.models import Stash
from apps.evidence.sealing import seal_all
from apps.privacy.erasure import run_erasures
from tests.access.furnishing import furnish
from tests.access.route_table import ENTRIES
from tests.access.test_real_calls import PARTS, REASON, forms_of, values_shown
from tests.support.world import PASSWORD, TOTP_SECRET

FORMS = [
    one for one in ENTRIES if one.method == "POST" and not one.is_api and "not-called" not in one.details
]
# A form that starts with stored values carries one of these, by which a save knows what its user had seen.
VERSION_FIELDS = {"seen", "base_version", "version", "replacing", "digest"}
# Their first values are suggestions for something new, so they overwrite nothing.
SUGGESTING = {
    "ChoiceForm",
    "KeyForm",
    "NewScenarioForm",
    "GroundsForm",
    "ReferralForm",
    "LookUpForm",
    "PriceForm",
    "NormalizerForm",
}


def hidden_fields(page):
    fields = {}
    for name, value in re.findall(
        r'<input type="hidden" name="([^"]+)" value="([^"]*)"', page.partition("<main")[2]
    ):
        fields.setdefault(name, []).append(unescape(value))
    return fields


def token_of(pages):
    return re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', pages.get("/account/").text)[1]


def sign_in(pages, user, address="/account/login/"):
    pages.post(address, {"login": user.email, "password": PASSWORD})
    return pages.post("/account/2fa/authenticate/", {"code": pyotp.TOTP(TOTP_SECRET).now()}, follow=True)


@contextmanager
def undone(pages):
    pages = copy.copy(pages)
    pages.cookies = copy.deepcopy(pages.cookies)
    with transaction.atomic():
        yield pages
        transaction.set_rollback(True)


def acts():
    return list(
        Receipt.objects.exclude(kind=Receipt.Kind.QUALITY).order_by("id").values_list("action", flat=True)
    )


def sent_twice(pages, address, body):
    """Returns the acts that it left."""
    before, again = len(acts()), copy.copy(pages)
    again.cookies = copy.deepcopy(pages.cookies)
    first = pages.post(address, body)
    if "Content-Disposition" not in first:
        receipts = Receipt.objects.count()
        assert again.post(address, body)["Location"] == first["Location"], "a double click"
        assert Receipt.objects.count() == receipts, "a double click"
        if "result=" in first["Location"]:
            shown, reloaded = again.get(first["Location"]), again.get(first["Location"])
            assert (shown.status_code, shown.text) == (200, reloaded.text), "a reload"
            assert Receipt.objects.count() == receipts, "a reload"
    return acts()[before:]


def sent_later(pages, address, body):
    before = len(acts())
    response = pages.post(address, body)
    if "reauthenticate" in response.get("Location", ""):
        pages.post(response["Location"], {"password": PASSWORD})
    return acts()[before:]


def sent_signed_out(pages, address, body, user):
    del pages.cookies[settings.SESSION_COOKIE_NAME]
    offer = sign_in(pages, user, pages.post(address, body)["Location"])
    before = len(acts())
    pages.post(offer.context["unsent"].address, hidden_fields(offer.text))
    assert "Send it now" not in pages.get(offer.request["PATH_INFO"]).text
    return acts()[before:]


@pytest.mark.one_database
def test_every_form_acts_once_and_survives_a_sign_in(world):
    with time_machine.travel(datetime.now(UTC)) as clock:
        objects = furnish(world, "sparrow")
        clock.shift(timedelta(days=1))
        seal_all()
        sessions = {user: world.pages(user) for user in (world.admin, world.owner)}
        started, unguarded = datetime.now(UTC), set()
        token = token_of(sessions[world.admin])
        for entry in FORMS:
            user = world.admin if "organisation" in entry.passing else world.owner
            signed_in = sessions[user]
            clock.move_to(started)
            path, query, send = (Template(entry.template(part)).substitute(objects) for part in PARTS)
            address = f"{path}?{query}".rstrip("?")
            with undone(signed_in) as pages:
                shown = pages.get(address)
                body = (
                    values_shown(shown) | REASON | json.loads(send or "{}") | {"csrfmiddlewaretoken": token}
                )
                unguarded |= {
                    type(form).__name__
                    for form in forms_of(shown)
                    if any(form.initial.values()) and not VERSION_FIELDS.intersection(form.fields)
                }
                expected = sent_twice(pages, address, body)
            clock.move_to(started + timedelta(minutes=6))
            with undone(signed_in) as pages:
                assert sent_later(pages, address, body) == expected, entry
            with undone(signed_in) as pages:
                # A password is the one thing that is not kept.
                expected = [] if "oldpassword" in body else expected
                assert sent_signed_out(pages, address, body, user) == expected, entry
    assert unguarded - SUGGESTING - {"ManagementForm"} == set()


@pytest.fixture
def key_form(world):
    pages = world.pages()
    body = {"scopes": "track", "label": "canary", "csrfmiddlewaretoken": token_of(pages)}
    return pages, f"/s/acme-sandbox/sources/{world.source.id}/keys/new/", body


def test_secret_is_shown_only_to_the_session_that_asked_and_not_for_long(world, key_form):
    pages, address, body = key_form
    result = pages.post(address, body)["Location"]
    assert "nia_sk_" in pages.get(result).text
    assert not any(b"nia_sk_" in bytes(row.payload) for row in Stash.objects.all())
    assert "nia_sk_" not in world.pages(world.person("admin")).get(result, follow=True).text

    with time_machine.travel(datetime.now(UTC) + timedelta(minutes=16)):
        assert "no longer kept" in pages.get(result, follow=True).text
        assert "already sent" in pages.post(address, body).text
    assert world.source.keys.filter(label="canary").count() == 1


def test_form_whose_first_sending_crashed_is_not_sent_again(world, key_form, monkeypatch):
    pages, address, body = key_form
    pages.raise_request_exception = False
    with monkeypatch.context() as broken:
        broken.setattr("apps.console.sources.key_views.public_url", lambda request: 1 / 0)
        assert pages.post(address, body).status_code == 500
    with time_machine.travel(datetime.now(UTC) + timedelta(minutes=1)):
        assert "Check whether it went through" in pages.post(address, body).text
    assert world.source.keys.filter(label="canary").count() == 1


def test_unsent_form_is_not_offered_to_somebody_else(world, key_form):
    pages, address, body = key_form
    del pages.cookies[settings.SESSION_COOKIE_NAME]
    offer = sign_in(pages, world.person("admin"), pages.post(address, body)["Location"])
    assert "No form is waiting" in offer.text
    assert "canary" not in offer.text


@pytest.mark.parametrize(("site", "status"), [("same-origin", 302), ("cross-site", 403), ("same-site", 403)])
def test_form_with_an_outdated_token_is_kept_only_if_our_own_page_sent_it(world, key_form, site, status):
    pages, address, body = key_form
    strict = Client(enforce_csrf_checks=True, headers={"Sec-Fetch-Site": site})
    strict.cookies = pages.cookies
    assert strict.post(address, body | {"csrfmiddlewaretoken": "x" * 64}).status_code == status
    assert not world.source.keys.filter(label="canary").exists()


def test_side_panel_says_that_the_session_ended_and_holds_no_sign_in_page(world, client):
    answer = client.post("/s/acme-sandbox/recording/", headers={"HX-Request": "true"})
    assert (answer.status_code, "session has ended" in answer.text, "<form" in answer.text) == (
        200,
        True,
        False,
    )


def test_stored_result_goes_when_somebody_is_erased(world, key_form):
    pages, address, body = key_form
    result = pages.post(address, body)["Location"]
    with time_machine.travel(datetime.now(UTC) + timedelta(minutes=1)):
        world.api().post("/v1/forget", {"target": "conversation", "conversation_id": "c"})
        run_erasures()
        assert pages.get(result).status_code == 302
