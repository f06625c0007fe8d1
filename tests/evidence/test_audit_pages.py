import csv
import io
import json
import zipfile
from datetime import UTC, datetime, time

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from playwright.sync_api import expect

from apps.audit.actors import Actor, operator
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.evidence import checks
from apps.turns.models import TurnBody
from tests.support import outsider
from tests.support.browser import screenshot, sign_in
from tests.support.records import message
from tests.support.tampering import guards_off

AUDIT = "/s/acme-sandbox/audit/"


def act(world, action="test.did_something", **fields):
    return write_receipt(world.space.id, action, **{"actor": operator(), "target": "test", **fields})


def listed(pages, **query):
    return [receipt.seq for receipt, *_ in pages.get(AUDIT, query).context["rows"]]


def test_receipts_are_in_plain_words_and_text_stays_text(world):
    receipt = act(world, note="<b>Inspeção</b>")
    pages = world.pages()
    text = pages.get(AUDIT).text
    assert "Issued a key" in text and "Test did something" in text
    for page in (text, pages.get(f"{AUDIT}receipts/{receipt.seq}/").text):
        assert "&lt;b&gt;Inspeção" in page
    created = Receipt.objects.get(action="source.created")
    assert f"/sources/{world.source.id}/" in pages.get(f"{AUDIT}receipts/{created.seq}/").text
    assert f"Invited a person</a> <small>{world.admin.email}" in " ".join(pages.get("/audit/").text.split())


def test_filters(world, history):
    history.keep("a")
    world.api().get("/v1/turns/a")
    read = Receipt.objects.get(action="turn.read")
    history.clock.move_to(datetime.combine(history.today, time(23, 30), UTC))
    late, day, pages = act(world), history.today, world.pages()

    assert listed(pages, actor=world.admin.email.upper(), action="turn.read") == [read.seq]
    assert (
        listed(pages, target=f"conversation:{read.conversation_key}")
        == listed(pages, target="turn:a")
        == [read.seq]
    )
    assert listed(pages, action=late.action) == [late.seq]
    assert listed(pages, since=day, until=day) == [late.seq, read.seq]
    pages.cookies["zone"] = "Asia/Tokyo"
    # In Tokyo the late act is tomorrow's. The set-up may be today's there, depending on the hour.
    assert listed(pages, since=day, until=day)[0] == read.seq


@pytest.mark.parametrize(
    "query", [{"actor": "a\0b"}, {"until": "9999-12-31"}, {"since": "2026-02-02", "until": "2026-02-01"}]
)
def test_bad_filter_is_shown_on_its_field(world, query):
    assert "errorlist" in world.pages().get(AUDIT, query).text


def test_unknown_places(world):
    pages = world.pages()
    paths = [
        "receipts/999/",
        f"receipts/{10**30}/",
        "seals/1999-01-01/",
        "seals/9999-12-31/",
        "seals/x/",
        "seals/?month=13",
    ]
    assert [pages.get(AUDIT + path).status_code for path in paths] == [404, 404, 404, 404, 422, 422]


def test_query_count_does_not_grow_with_rows(world, history):
    pages = world.pages()

    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert pages.get(AUDIT).status_code == pages.get(f"{AUDIT}seals/").status_code == 200
        return len(captured)

    before = queries()
    for _number in range(60):
        act(world, note="A reason")
    assert queries() == before


def test_export_has_the_filtered_rows_as_text_and_a_receipt_that_counts_them(world):
    for _number in range(3):
        act(world, actor=Actor("key", "k", "=1+1"), note="@SUM(A1)")
    pages, url = world.pages(), f"{AUDIT}export/?actor=k"
    rows = list(csv.DictReader(io.StringIO(pages.post(url).getvalue().decode("utf-8-sig"))))
    assert [(row["actor"], row["note"]) for row in rows] == [("'=1+1", "'@SUM(A1)")] * 3
    assert Receipt.objects.get(action="receipts.exported").detail["receipts"] == "3"

    lines = [json.loads(line) for line in pages.post(url, {"format": "jsonl"}).getvalue().splitlines()]
    assert [outsider.receipt_hash(line) for line in lines] == [row["hash"] for row in rows]


def test_large_day_is_checked_by_a_job(world, history, monkeypatch):
    monkeypatch.setattr(checks, "MOST_TURNS_AT_ONCE", 1)
    history.keep("a", "b")
    url, pages = f"{AUDIT}seals/{history.end_day()}/", world.pages()
    assert "in the background" in pages.post(url, follow=True).text
    checks.run_requested()
    assert pages.get(url).context["day"].state.label == "Verified"


def test_reviewer_finds_a_break_in_the_calendar(live_world, make_history, new_page, tmp_path):
    world, history = live_world, make_history(live_world)
    world.agent.send_events(message())
    history.keep("a", "b")
    world.agent.get("/v1/turns/a")
    world.agent.post("/v1/turns/promote", {"conversation_id": "conversation-1", "reason": "complaint"})
    day = history.end_day()
    checks.run_routine()
    history.end_day()
    case = world.api().post("/v1/case-files", {"conversation_id": "conversation-1"}).content

    page = sign_in(new_page(), world.url, world.person("security"))
    page.goto(world.url + AUDIT)
    screenshot(page, "audit-receipts")
    page.get_by_role("link", name="Approved a change").first.click()
    screenshot(page, "audit-receipt")
    page.goto(world.url + AUDIT)
    page.get_by_label("About").fill("conversation-1")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Exported a case file")).to_be_visible()
    assert "conversation-1" not in page.url
    screenshot(page, "audit-conversation")
    with guards_off():
        TurnBody.objects.filter(turn__turn_id="b").delete()
    page.goto(f"{world.url}{AUDIT}seals/?month={day:%Y-%m}")
    page.get_by_role("link", name="2 turns").click()
    page.get_by_role("button", name="Check now").click()
    expect(page.get_by_role("row", name="Turn b")).to_contain_text("record_missing")
    screenshot(page, "audit-day")
    page.get_by_role("link", name="Sealed days").click()
    expect(page.get_by_role("link", name="2 turns")).to_contain_text("Broken")
    screenshot(page, "audit-calendar")

    page.goto(f"file://{zipfile.ZipFile(io.BytesIO(case)).extract('summary.html', tmp_path)}")
    expect(page.get_by_text("Where is my order?")).to_be_visible()
    screenshot(page, "case-summary")
