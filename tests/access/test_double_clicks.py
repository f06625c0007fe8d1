"""Repeats that arrive while the first request is still running, and what a browser then shows."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pyotp
from playwright.sync_api import expect

from apps.spaces.services import keys
from tests.support.browser import screenshot, sign_in
from tests.support.world import PASSWORD, TOTP_SECRET


def twice_at_once(client, address, fields):
    """Only the second answer reaches the browser, as after a double click."""
    token = re.search(r'csrfmiddlewaretoken" value="(\w+)"', client.get(address).text)[1]

    def send(_):
        cookies = {cookie.name: cookie.value for cookie in client.cookies.jar}
        return httpx.post(
            client.base_url.join(address),
            data=fields | {"csrfmiddlewaretoken": token},
            cookies=cookies,
            timeout=60,
        )

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(send, range(2))
    assert first.headers["Location"] == second.headers["Location"]
    assert dict(first.cookies) == dict(second.cookies)
    client.cookies.extract_cookies(second)
    return client.get(second.headers["Location"], follow_redirects=True)


def test_sign_in_and_a_new_key_happen_once_and_reach_the_second_click(live_world, monkeypatch):
    def slowly(*arguments, **options):
        time.sleep(0.4)
        return keys.issue_key(*arguments, **options)

    monkeypatch.setattr("apps.console.sources.key_views.issue_key", slowly)
    with httpx.Client(base_url=live_world.url, timeout=60) as client:
        twice_at_once(client, "/account/login/", {"login": live_world.admin.email, "password": PASSWORD})
        home = twice_at_once(client, "/account/2fa/authenticate/", {"code": pyotp.TOTP(TOTP_SECRET).now()})
        assert live_world.admin.email in home.text
        address = f"/s/acme-sandbox/sources/{live_world.source.id}/keys/new/"
        shown = twice_at_once(client, address, {"scopes": "track", "label": "new"})
    assert live_world.source.keys.get(label="new").id in shown.text


def test_reload_back_and_an_ended_session_lose_and_repeat_nothing(live_world, new_page):
    user = live_world.person("integration")
    page = sign_in(new_page(), live_world.url, user)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{live_world.url}/s/acme-sandbox/sources/{live_world.source.id}/keys/new/")
    page.get_by_label("Label").fill("typed before")
    page.context.clear_cookies(name="sessionid")
    page.get_by_role("button", name="Issue").dblclick()

    page.get_by_label("Email").fill(user.email)
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_label("Code").fill(pyotp.TOTP(TOTP_SECRET).at(time.time() + 30))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Your form was not sent")).to_be_visible()
    screenshot(page, "unsent-form")
    page.get_by_role("button", name="Send it now").dblclick()

    secret = page.locator("#issued-key pre").inner_text()
    page.reload()
    page.goto(f"{live_world.url}/account/")
    page.go_back()
    expect(page.locator("#issued-key pre")).to_have_text(secret)
    assert live_world.source.keys.filter(label="typed before").count() == 1
