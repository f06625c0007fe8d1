import re

import pytest

from apps.access.rules import Role
from tests.access.furnishing import furnish

SPACE = "/s/acme-sandbox"
LINK = re.compile(r'<a href="([^"]+)"( aria-current="page")?>(.*?)</a>', re.DOTALL)


def links_in(page, label):
    """Each link of that `nav` as its text and address. The current one's text starts with an asterisk."""
    nav = re.search(rf'<nav[^>]* aria-label="{label}">(.*?)</nav>', page.text, re.DOTALL)
    return {
        "*" * bool(current) + " ".join(re.sub(r"<[^>]+>", " ", text).split()): url
        for url, current, text in LINK.findall(nav[1] if nav else "")
    }


@pytest.mark.parametrize(
    ("role", "entries"),
    [
        (Role.REVIEW, "Conversations, *Complaints"),
        (Role.ANALYSIS, "*Overview, Alerts, Approvals"),
        (
            Role.SECURITY,
            "*Overview, Conversations, Turns, Quality, Alerts, Complaints, Get started, Sources, Settings, "
            "Approvals, Privacy, Audit, People",
        ),
    ],
)
def test_a_role_sees_the_entries_that_it_may_open(world, role, entries):
    pages = world.pages(world.person(role))
    start = "complaints" if role == Role.REVIEW else "overview"
    sidebar = links_in(pages.get(f"{SPACE}/{start}/"), "Main")
    assert ", ".join(sidebar) == entries
    assert {pages.get(url).status_code for url in sidebar.values()} == {200}


def test_pages_that_share_an_entry_are_its_tabs_and_it_shows_their_count(world):
    objects = furnish(world, "word")
    pages = world.pages()

    hold = pages.get(f"{SPACE}/holds/{objects['hold_id']}/")
    tabs = links_in(hold, "Privacy")
    assert list(tabs) == ["Referrals 2", "*Legal holds", "Erasures", "Data requests", "Retention"]
    assert links_in(hold, "Main")["*Privacy 2"] == tabs["Referrals 2"]

    assert list(links_in(pages.get("/people/access/"), "People")) == ["People", "*Access review"]
    assert "*Audit" in links_in(pages.get("/audit/seals/"), "Main")
    assert "entry-tabs" not in pages.get(f"{SPACE}/turns/").text
