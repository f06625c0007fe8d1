from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.access.gate import Person
from apps.approvals.models import Diff
from apps.approvals.selectors import count_waiting_for
from tests.approvals.diffs import edit, modes, page_of, path_of
from tests.support.agents import converse, sdk_client
from tests.support.records import turn
from tests.support.world import PASSWORD

RECORDING = "/s/acme-sandbox/recording/"


def as_shown(pages):
    """What a browser would post for the untouched recording form."""
    form = pages.get(RECORDING).context["form"]
    parts = (form, form.normalizers.management_form, *form.normalizers)
    fields = {field.html_name: field.value() for part in parts for field in part}
    return {name: "" if value is None else value for name, value in fields.items()} | {"reason": "Because"}


def test_untouched_form_gives_back_the_same_document(world):
    normalizers = {"find_order": ["/at", "/meta/request~1id"]}
    world.configure(
        "recording", sample_rate=0.07, normalizers=normalizers, sources=modes((world.source, "pointer"))
    )
    pages = world.pages()
    assert "Nothing differs" in pages.post(RECORDING, as_shown(pages)).text
    assert not Diff.objects.filter(status="pending").exists()


def test_form_proposes_every_member(world):
    pages = world.pages()
    typed = {
        "content_mode": "pointer",
        f"source_{world.source.id.hex}": "hash_only",
        "required_pins": ["assembler"],
        "kept_days": 8,
        "complaint_days": 1825,
        "scenario_days": 9,
        "sample_rate": "12.5",
        "normalizers-0-tool": "find_order",
        "normalizers-0-paths": "/b\r\n\r\n /a ",
    }
    assert "at least the days" in pages.post(RECORDING, as_shown(pages) | typed | {"complaint_days": 7}).text
    assert pages.post(RECORDING, as_shown(pages) | typed).status_code == 302
    assert Diff.objects.get(status="pending").document == {
        "content_mode": "pointer",
        "sources": modes((world.source, "hash_only")),
        "required_pins": ["assembler"],
        "kept_days": 8,
        "complaint_days": 1825,
        "scenario_days": 9,
        "sample_rate": 0.125,
        "pii_model": False,
        "normalizers": {"find_order": ["/a", "/b"]},
    }


@pytest.mark.parametrize(
    ("typed", "error"),
    [
        ({"kept_days": "91"}, "Days that kept turns stay: Ensure this value is less than or equal to 90"),
        ({"sample_rate": "NaN"}, "Conversations sampled, in percent: Enter a number"),
        (
            {"normalizers-0-tool": "find", "normalizers-0-paths": "request_id"},
            "“request_id” is not a JSON Pointer",
        ),
        ({"normalizers-0-paths": "/request_id"}, "Normalizers: Name the tool"),
        (
            {"normalizers-0-tool": "t", "normalizers-0-paths": "\n".join(f"/{n}" for n in range(51))},
            "normalizers",
        ),
    ],
)
def test_invalid_form_names_the_field_and_keeps_what_was_typed(world, typed, error):
    pages = world.pages()
    typed = typed | {"scenario_days": "123", "reason": "Worth keeping"}
    page = pages.post(RECORDING, as_shown(pages) | typed).text
    assert error in page.partition('id="preview"')[2]
    assert all(value in page for value in typed.values())
    assert not Diff.objects.filter(status="pending").exists()


def test_edits_to_an_old_version_are_carried_over_and_shown_first(world):
    pages = world.pages()
    opened = as_shown(pages)
    world.configure("recording", content_mode="hash_only")
    response = pages.post(RECORDING, opened | {"kept_days": 10})
    form = response.context["form"]
    assert "while you were editing" in response.text
    assert [form[name].value() for name in ("content_mode", "kept_days", "reason", "base_version")] == [
        *("hash_only", 10, "Because", world.space.version_of("recording"))
    ]
    assert not Diff.objects.filter(status="pending").exists()


@pytest.mark.parametrize(
    ("typed", "verdict"), [({"kept_days": 60}, "must"), ({"content_mode": "pointer"}, "need not")]
)
def test_preview_says_whether_security_must_approve_and_proposes_nothing(world, typed, verdict):
    pages = world.pages(world.person("integration"))
    preview = pages.post(RECORDING, as_shown(pages) | typed, headers={"HX-Request": "true"})
    assert f"Security {verdict} approve" in preview.text
    assert not Diff.objects.filter(status="pending").exists()


def test_lines_shown_for_pointer_mode_set_up_a_store_in_the_real_sdk(live_world):
    live_world.configure("recording", content_mode="pointer")
    client, written = sdk_client(live_world.agent.credential, live_world.url), {}
    lines = live_world.pages().get(RECORDING).context["pointer_set_up"]
    exec(lines, {"niadra": client, "your_store": SimpleNamespace(write=written.__setitem__)})
    view = client.api.read_turn(converse(client, "c-1"))
    client.close()
    assert view.replayable
    assert {blob.pointer for blob in view.record.blobs.values()} == {
        f"your-store://turns/{key}" for key in written
    }


def test_inbox_covers_every_space_and_counts_what_the_reader_can_approve(world):
    integrator, reviewer = world.person("integration"), world.person("security")
    edit(world.api(integrator), world.space, kept_days=9)
    world.configure("recording", kept_days=20)
    for space in (world.space, world.production):
        edit(world.api(integrator, space), space, kept_days=10)
    edit(world.api(reviewer, world.production), world.production, kept_days=11)

    inbox = world.pages(reviewer).get("/s/acme-sandbox/diffs/").context
    assert [row.diff.space.slug for row in inbox["waiting"]] == ["acme-sandbox", "acme"]
    assert (len(inbox["stale"]), len(inbox["others"])) == (1, 1)
    sandbox_reviewer = world.person("security", space=world.space)
    people = (reviewer, sandbox_reviewer, integrator)
    assert [count_waiting_for(Person(user)) for user in people] == [2, 1, 0]
    assert "/s/acme/" not in world.pages(sandbox_reviewer).get("/s/acme-sandbox/diffs/").text


def test_page_says_when_nobody_else_can_approve_and_how_to_invite(world):
    proposal = edit(world.api(space=world.production), world.production, kept_days=10)
    page = world.pages().get(page_of(proposal, world.production)).text
    assert "Nobody else can approve" in page
    assert "Invite a reviewer" in page


def test_approving_asks_for_the_password_again_and_then_goes_on(world, time_machine):
    proposal, pages = edit(world.api(), world.space, kept_days=10), world.pages()
    time_machine.move_to(timezone.now() + timedelta(minutes=6))
    asked = pages.post(page_of(proposal, world.space, "approve"))
    assert "reauthenticate" in asked.url
    assert world.space.recording.kept_days == 30
    assert "The change is in force" in pages.post(asked.url, {"password": PASSWORD}, follow=True).text
    assert world.space.recording.kept_days == 10


def test_rejecting_needs_a_reason_and_a_second_click_is_explained(world):
    proposal, pages = edit(world.api(), world.space, kept_days=10), world.pages(world.person("security"))
    page = page_of(proposal, world.space)
    assert "This field is required" in pages.post(page, {"reason": ""}).text
    shown = pages.post(page, {"reason": "<b>No</b>"}, follow=True).text
    assert "&lt;b&gt;No&lt;/b&gt;" in shown
    late = pages.post(page_of(proposal, world.space, "approve"))
    assert (late.status_code, "already decided" in late.text) == (409, True)


def test_rollback_opened_on_an_old_version_is_shown_again_before_it_is_proposed(world):
    pages, restore = world.pages(), "/s/acme-sandbox/diffs/history/recording/0/restore/"
    typed = {"reason": "Start over", "base_version": world.space.version_of("recording")}
    world.configure("recording", kept_days=10)
    again = pages.post(restore, typed)
    assert all(text in again.text for text in ("has changed since you opened it", "10 days", "Start over"))
    assert pages.post(restore, typed | {"base_version": again.context["form"]["base_version"].value()}).url


def test_analyst_sees_only_prices(world):
    recording = edit(world.api(), world.space, kept_days=10)
    pages = world.pages(world.person("analysis"))
    assert recording.json()["diff_id"] not in pages.get("/s/acme-sandbox/diffs/").text
    assert pages.get("/s/acme-sandbox/diffs/history/").context["type"] == "measurement"
    for path in ("history/?type=recording", "history/recording/compare/", "history/recording/0/restore/"):
        assert pages.get(f"/s/acme-sandbox/diffs/{path}").status_code == 403


def test_queries_do_not_grow_with_rows(world):
    api, pages = world.api(), world.pages()

    def add_rows():
        source = world.new_source()
        world.key("track", source=source).send(turn())
        stale = edit(api, world.space, sources=modes((source, "hash_only")))
        world.configure("recording", sources=modes((source, "pointer")))
        api.post(path_of(stale, "comments"), {"text": "A comment"})
        return edit(api, world.space, content_mode="hash_only", required_pins=["assembler"], kept_days=7)

    def counts(proposal):
        places = ("diffs/", "diffs/all/", "diffs/history/", "diffs/history/recording/compare/", "recording/")
        calls = [(pages, f"/s/acme-sandbox/{place}") for place in places]
        found = []
        for client, path in (*calls, (pages, page_of(proposal, world.space)), (api, "/v1/config/diffs")):
            with CaptureQueriesContext(connection) as queries:
                assert client.get(path).status_code == 200
            found.append(len(queries))
        return found

    few = counts(add_rows())
    assert counts([add_rows() for _ in range(3)][-1]) == few
