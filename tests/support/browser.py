import os
import shutil
from pathlib import Path

import pyotp
import pytest
from axe_playwright_python.base import AXE_SCRIPT, AxeResults
from django.contrib.staticfiles import handlers
from django.views.decorators.cache import cache_control
from playwright.sync_api import expect, sync_playwright

from tests.support.world import PASSWORD, TOTP_SECRET

FIND_VIOLATIONS = Path(__file__).with_name("accessibility.js").read_text()
FIND_LAYOUT_FAULTS = Path(__file__).with_name("layout_faults.js").read_text()
NO_BACKGROUND_TRAFFIC = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]

# The combinations of text and background whose contrast has been checked, on any page, in this process.
_checked_colours = set()


@pytest.fixture
def _cached_static_files(monkeypatch):
    """The test server lets nothing be cached, so every page would fetch its twenty files again."""
    monkeypatch.setattr(handlers, "serve", cache_control(max_age=10**8)(handlers.serve))


@pytest.fixture
def new_page(monkeypatch, _cached_static_files):
    """Opens a page in a browser profile of its own. A script error or a CSP violation fails the test."""
    chromium = (
        os.environ.get("CHROMIUM")
        # The headless shell takes a third of the whole browser's processor time.
        or shutil.which("chromium-headless-shell")
        or shutil.which("chromium")
        or pytest.skip("install Chromium, or set CHROMIUM")
    )
    # Playwright runs an event loop in this thread, which Django takes for async code.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
    expect.set_options(timeout=30_000)
    errors = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=NO_BACKGROUND_TRAFFIC)

        def open_page(**options):
            page = browser.new_context(**{"viewport": {"width": 1360, "height": 860}, **options}).new_page()
            page.on("pageerror", lambda error: errors.append(str(error)))
            page.on(
                "console", lambda line: "Content Security Policy" in line.text and errors.append(line.text)
            )
            return page

        yield open_page
        browser.close()
        _close_connections()
    assert not errors


def _close_connections():
    """Connections opened beside Playwright's loop are invisible once it ends, and would outlive the database."""
    from django.db import connections

    connections.close_all()


def sign_in(page, url, user):
    page.goto(f"{url}/account/login/")
    page.get_by_label("Email").fill(user.email)
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_label("Code").fill(pyotp.TOTP(TOTP_SECRET).now())
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("link", name=user.email).first.wait_for(state="attached")
    return page


def layout_faults(page, *, with_sidebar=True):
    """What is off the screen, clipped, squeezed or out of the keyboard's reach. Leaves every fold open."""
    return page.evaluate(FIND_LAYOUT_FAULTS, with_sidebar)


def screenshot(page, name):
    """Holds the page to WCAG AA in both themes, and saves both when SCREENSHOTS names a folder."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    for theme in ("dark", "light"):
        page.emulate_media(color_scheme=theme)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{theme}.png", full_page=True)
        # Only the colours differ between the themes.
        found = page.evaluate(FIND_VIOLATIONS, [theme == "light", list(_checked_colours)])
        results = AxeResults(found)
        assert results.violations_count == 0, results.generate_report()
        _checked_colours.update(found["checked"])
