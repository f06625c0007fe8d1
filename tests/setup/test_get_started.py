import json

from apps.access.gate import Person
from apps.approvals.selectors import open_diffs
from apps.approvals.services import approve
from apps.console.setup.frameworks import FRAMEWORKS
from tests.setup.support import LAST_RUN, digest_of
from tests.support.records import turn
from tests.support.world import Api


def test_opentelemetry_programs_are_those_that_were_last_run():
    """After a change to one, run it again as `producers.py` says."""
    shown = {name: digest_of(name) for name, one in FRAMEWORKS.items() if one.sends_with == "spans"}
    assert shown == json.loads(LAST_RUN.read_text())


def test_it_waits_for_the_new_agent_whatever_the_others_send(world):
    pages, here = world.pages(), f"/s/{world.space.slug}/setup/"
    world.agent.send(turn())
    assert "has arrived" not in pages.get(here).text
    assert "has arrived" in pages.get(here, {"source": world.source.id}).text

    # The second name is that of a source that has turns already.
    for name in ("Returns agent", world.source.name):
        issued = pages.post(here, {"name": name}).context["issued"]
        poll = f"{here}{issued.key.source_id}/first-turn/"
        world.agent.send(turn(), turn() | {"turn_id": None})
        for path in (here, poll):
            assert f"Waiting for the first turn from “{name}”" in pages.get(path).text
        Api(issued.secret).send(turn())
        answer = pages.get(poll).text
        assert f"A turn from “{name}” has arrived" in answer and "hx-get" not in answer


def test_old_link_falls_back_to_the_defaults(world):
    page = world.pages().get(f"/s/{world.space.slug}/setup/", {"source": "gone", "framework": "../page"})
    assert (page.status_code, page.context["framework"].name) == (200, "sdk")


def test_prompts_are_offered_as_a_sensitive_diff_for_that_source_alone(world):
    other = {"source_id": str(world.new_source().id), "content_mode": "hash_only"}
    world.configure("recording", sources=[other])
    pages, here = world.pages(world.person("integration")), f"/s/{world.space.slug}/setup/"
    offer = f"{here}{world.source.id}/prompts/"
    assert offer in pages.get(here).text

    pages.post(offer)
    diff = open_diffs(world.space, "recording").get()
    assert diff.sensitive and not world.space.recording.keeps_prompts(world.source.id)
    assert offer not in pages.get(here).text and str(diff.id) in pages.get(here).text

    approve(diff, approver=Person(world.admin))
    kept = {
        str(entry.source_id): (entry.content_mode, entry.prompts) for entry in world.space.recording.sources
    }
    assert kept == {str(world.source.id): ("stored", True), other["source_id"]: ("hash_only", False)}
    assert "prompts are kept" in pages.get(here).text
