"""Opens every page of the URL table at a phone's width, in each language, so that a new page is covered by itself."""

from datetime import UTC, datetime, timedelta
from string import Template

import time_machine
from django.conf import settings
from playwright.sync_api import Error

from apps.evidence.sealing import seal_all
from apps.replay.builds import follow_builds
from tests.access.furnishing import furnish
from tests.access.route_table import ENTRIES
from tests.support.browser import layout_faults

PHONE = {"width": 390, "height": 800}
# Every name and reason holds this, and it has no place to break.
LONG_WORD = "atendimentoaoclientewhatsappbrasilsudeste"
PAGES = [one for one in ENTRIES if one.method == "GET" and not one.is_api and "not-called" not in one.details]
# The table has no call for these, because they check their own credential.
SIGNED_OUT_PAGES = ["/account/login/", "/account/inactive/", "/api/", "/no-such-page/"]
ACCOUNT_PAGES = [
    "/account/reauthenticate/",
    "/account/2fa/reauthenticate/",
    "/account/2fa/recovery-codes/generate/",
]


def open_if_page(page, address):
    """Says False for a download, and for a part that another page loads into itself and is checked with."""
    try:
        response = page.goto(address)
    except Error as error:
        if "Download is starting" in error.message:
            return False
        raise
    assert response.ok or address.endswith("/no-such-page/"), address
    return page.evaluate("document.doctype !== null")


def faults_of(page, url, addresses):
    for code, _name in settings.LANGUAGES:
        page.context.add_cookies([{"name": settings.LANGUAGE_COOKIE_NAME, "value": code, "url": url}])
        pages_seen = []
        for address in addresses:
            if open_if_page(page, url + address):
                # The sidebar is the same on every page.
                faults = layout_faults(page, with_sidebar=not pages_seen)
                yield from (f"{code} {address}: {fault}" for fault in faults)
                pages_seen.append(address)
        assert page.get_attribute("html", "lang") == code
        addresses = pages_seen


def test_every_page_can_be_read_and_used_on_a_phone_and_by_keyboard(live_world, new_page):
    page, url = new_page(viewport=PHONE), live_world.url
    faults = list(faults_of(page, url, SIGNED_OUT_PAGES))
    objects = furnish(live_world, LONG_WORD)
    # A day later there is a seal. The clock stands still, because some pages ask for a recent sign-in.
    with time_machine.travel(datetime.now(UTC) + timedelta(days=1), tick=False):
        seal_all()
        follow_builds()
        session = live_world.pages().cookies[settings.SESSION_COOKIE_NAME]
        page.context.add_cookies([{"name": session.key, "value": session.value, "url": url}])
        addresses = [
            Template(f"{entry.template('path')}?{entry.template('query')}").substitute(objects)
            for entry in PAGES
        ]
        faults += faults_of(page, url, addresses + ACCOUNT_PAGES)
    assert not faults, "\n".join(faults)


def test_each_kind_of_fault_is_noticed(new_page):
    page = new_page(viewport=PHONE)
    for markup, fault in [
        ('<div style="width: 500px">Wide</div>', "the page scrolls sideways"),
        (
            '<div style="overflow: auto"><button style="margin-left: 400px">Go</button></div>',
            "off the screen",
        ),
        ('<p style="width: 40px; overflow: hidden">Unbreakable</p>', "clipped"),
        ('<select style="width: 33px"><option>Full values</option></select>', "squeezed"),
        ('<p style="width: 40px; overflow-wrap: anywhere">Unbreakable</p>', "broken across lines"),
        ('<table><tr><td style="display: none">7</td></tr></table>', "hidden"),
        ('<span data-opens="keep">Keep</span>', "out of the keyboard's reach"),
        ('<button style="outline: none">Go</button>', "shows no focus"),
        ('<dialog><button tabindex="-1">Go</button></dialog>', "out of the keyboard's reach"),
    ]:
        page.set_content(markup)
        assert fault in " ".join(layout_faults(page)), markup
