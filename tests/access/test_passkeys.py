"""Passkeys as a second factor, with Chromium's virtual authenticator."""

import json
from unittest.mock import patch

import pytest
from allauth.mfa.models import Authenticator
from django.test import Client
from playwright.sync_api import expect

from apps.access.services.people import reset_second_factor
from apps.audit.actors import operator
from apps.audit.models import Receipt
from tests.support.browser import layout_faults, screenshot
from tests.support.sign_in import give_password, is_signed_in
from tests.support.world import PASSWORD

ADD = "/account/2fa/passkeys/add/"
DEVICE = {"protocol": "ctap2", "transport": "usb", "hasUserVerification": True, "isUserVerified": True}


class Browser:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self._devtools = page.context.new_cdp_session(page)
        self._devtools.send("WebAuthn.enable")
        self._device = None
        self.plug_in_a_new_device()

    def plug_in_a_new_device(self):
        if self._device:
            self._devtools.send("WebAuthn.removeVirtualAuthenticator", self._device)
        self._device = self._devtools.send("WebAuthn.addVirtualAuthenticator", {"options": DEVICE})

    def press(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).first.click()

    def give_password(self, user):
        self.page.context.clear_cookies()
        self.page.goto(f"{self.url}/account/login/?next=/account/")
        self.page.get_by_label("Email").fill(user.email)
        self.page.get_by_label("Password").fill(PASSWORD)
        self.press("Sign in")

    def says(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()


def test_a_passkey_is_a_whole_second_factor(live_world, new_page):
    user = live_world.person("review")
    Authenticator.objects.filter(user=user).delete()
    browser = Browser(page := new_page(viewport={"width": 390, "height": 800}), live_world.url)

    browser.give_password(user)
    browser.press("Use a passkey instead", "link")
    page.get_by_label("Name").fill("<b>Laptop</b>")
    screenshot(page, "passkey-add")
    page.get_by_label("Name").press("Enter")
    browser.says("they are shown only once")

    browser.give_password(user)
    screenshot(page, "passkey-sign-in")
    with page.expect_request(lambda request: request.method == "POST") as sent:
        browser.press("Use a passkey")
    browser.says("<b>Laptop</b>")
    assert not layout_faults(page)
    screenshot(page, "passkey-account")

    # An answer that someone captured does not work in a second sign-in.
    thief, _answer = give_password(user, client=Client(headers={"Host": "localhost"}))
    thief.get("/account/2fa/authenticate/")
    replayed = thief.post(
        "/account/2fa/authenticate/", {"credential": sent.value.post_data_json["credential"]}
    )
    assert "was not accepted" in replayed.text and not is_signed_in(thief)

    with patch("apps.console.pages.signed_in_recently", side_effect=[False, True]):
        browser.press("Remove", "link")
        browser.press("Remove the passkey")
        browser.press("Use a passkey", "link")
        page.locator("form[data-passkey]").evaluate(
            "form => { form.credential.value = '[1]'; form.submit(); }"
        )
        browser.says("was not accepted")
        browser.press("Use a passkey")
        browser.says("your only second factor")

    page.goto(browser.url + ADD)
    browser.press("Add a passkey")
    browser.says("already has a passkey")
    browser.plug_in_a_new_device()
    browser.press("Add a passkey")
    browser.says("The passkey is added.")
    browser.press("Remove", "link")
    browser.press("Remove the passkey")
    browser.says("The passkey is removed.")
    receipts = Receipt.objects.filter(action__contains="passkey", actor_id=str(user.id)).order_by("seq")
    assert [one.action for one in receipts] == ["person.passkey_added"] * 2 + ["person.passkey_removed"]

    browser.plug_in_a_new_device()
    browser.give_password(user)
    browser.press("Use a passkey")
    browser.says("The browser gave no passkey")
    reset_second_factor(user, reason="Lost the device", actor=operator())
    browser.give_password(user)
    browser.says("Set up your second factor")


@pytest.mark.parametrize("credential", ["", "nonsense", "[]", json.dumps({"id": "AA", "response": {}})])
def test_a_made_up_answer_adds_nothing_and_signs_nobody_in(world, credential):
    client, _answer = give_password(world.admin)
    assert client.post("/account/2fa/authenticate/", {"credential": credential}).status_code == 200
    assert client.post(ADD, {"credential": credential}).url.startswith("/account/login/")
    assert not is_signed_in(client)
    assert (
        world.pages()
        .post(ADD, {"credential": credential}, headers={"Host": "localhost"})
        .context["form"]
        .errors
    )
    assert not Authenticator.objects.filter(type="webauthn").exists()


def test_only_ones_own_passkey_can_be_removed(world):
    theirs = Authenticator.objects.create(
        user=world.person("review"), type="webauthn", data={"name": "Theirs"}
    )
    pages = world.pages()
    for authenticator in (theirs, Authenticator.objects.get(user=world.admin)):
        assert pages.post(f"/account/2fa/passkeys/{authenticator.id}/remove/", follow=True).status_code == 404


@pytest.mark.parametrize(
    ("host", "offered"), [("localhost:8000", True), ("127.0.0.1:8000", False), ("[::1]", False)]
)
def test_the_page_says_where_browsers_allow_no_passkey(world, host, offered):
    text = world.pages().get(ADD, headers={"Host": host}).text
    assert ("data-passkey" in text, "only at a host name" in text) == (offered, not offered)
