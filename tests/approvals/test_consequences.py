"""Each forecast is checked against what approving the diff really does."""

from datetime import timedelta

from django.utils import timezone

from apps.approvals import consequences
from apps.approvals.models import Diff
from apps.audit.actors import operator
from apps.conversations.models import Conversation
from apps.conversations.selectors import conversation_key
from apps.privacy.sweep import sweep
from tests.approvals.diffs import approve, edit, modes, page_of, path_of, propose
from tests.support.records import turn


def forecast(world, document_type="recording", **members):
    api = world.api()
    proposal = edit(api, world.space, document_type, **members)
    return proposal, api.get(path_of(proposal, "consequences")).json()


def test_tightening_names_the_sources_that_change_and_those_refused(world):
    exempt, careful = world.new_source("Exempt"), world.new_source("Careful")
    world.configure("recording", sources=modes((exempt, "stored")))
    yesterday = (timezone.now() - timedelta(days=1)).isoformat()
    world.agent.send(turn(), turn(), turn(), turn(started_at=yesterday), turn(started_at=yesterday))
    world.key("track", source=careful).send(turn(mode="hash_only"), turn(mode="hash_only"))

    proposal, found = forecast(world, content_mode="hash_only")
    assert [
        (one["name"], one["before"], one["after"], one["turns_a_day"]) for one in found["mode_changes"]
    ] == [
        ("Careful", "stored", "hash_only", 1),
        ("WhatsApp agent", "stored", "hash_only", 2.5),
    ]
    assert [(one["name"], one["turns_a_day"]) for one in found["refused_sources"]] == [
        ("WhatsApp agent", 2.5)
    ]
    assert (found["replayable_a_day_before"], found["replayable_a_day_after"]) == (2.5, 0)

    approve(world.api(), proposal)
    assert world.agent.send(turn()).json()["errors"][0]["code"] == "content_mode_refused"
    assert world.api().get(path_of(proposal, "consequences")).status_code == 409


def test_shorter_retention_counts_what_the_sweep_then_deletes(world, time_machine):
    flagged = {"flags": ["error"]}
    world.agent.send(turn(**flagged), turn(**flagged), turn(conversation_id="held", **flagged), turn())
    Conversation.objects.filter(id=conversation_key(world.space, "held")).update(held=True)
    time_machine.move_to(timezone.now() + timedelta(days=15))
    world.agent.send(turn(**flagged))

    assert forecast(world, kept_days=60)[1]["turns_kept_longer"] == 4
    proposal, found = forecast(world, kept_days=10)
    assert "deletes 2 turns" in world.pages().get(page_of(proposal, world.space)).text
    assert sweep(world.space, actor=operator())["turns"] == 1
    approve(world.api(), proposal)
    assert found["turns_deleted"] == sweep(world.space, actor=operator())["turns"] == 2


def test_pins_count_the_turns_that_stop_and_start_being_replayable(world):
    other_pins = {"pins": {"prompts": {"store": "v3"}, "assembler": "a1"}}
    records = [turn(), turn(), turn(build=other_pins), turn(mode="hash_only")]
    world.agent.send(*records)
    scenario = world.agent.post(
        "/v1/scenarios", {"name": "Order status", "turn_ids": [records[0]["turn_id"]]}
    )

    proposal, found = forecast(world, required_pins=["prompts", "assembler"])
    assert (found["turns_stop_being_replayable"], found["turns_start_being_replayable"]) == (2, 1)
    scenario_id = scenario.json()["scenario_id"]
    assert found["broken_scenarios"] == [{"scenario_id": scenario_id, "name": "Order status"}]
    assert f'{scenario_id}/">Order status' in world.pages().get(page_of(proposal, world.space)).text

    approve(world.api(), proposal)
    replayable = [world.agent.get(f"/v1/turns/{one['turn_id']}").json()["replayable"] for one in records]
    assert replayable == [False, False, True, False]


def test_turning_recording_on_says_what_each_source_would_store(world):
    space = world.production
    quiet, eager = world.new_source("Quiet", space=space), world.new_source("Eager", space=space)
    world.configure("recording", space=space, kept_days=45, sources=modes((quiet, "hash_only")))
    world.key("track", source=eager).send(turn())

    body = {"space_id": str(space.id), "type": "features", "document": {"enabled": ["turns"]}}
    storage = world.api(space=space).post("/v1/config/preview", body).json()["consequences"]["starts_storing"]
    facts = ("name", "content_mode", "otlp_mode", "keeps_message_text", "requests_turned_away")
    assert [tuple(source[fact] for fact in facts) for source in storage["sources"]] == [
        ("Eager", "stored", "hash_only", True, 1),
        ("Quiet", "hash_only", "hash_only", False, 0),
    ]
    assert (storage["short_days"], storage["kept_days"], storage["scenario_days"]) == (7, 45, 180)
    assert not Diff.objects.filter(space=space, type="features").exists()


def test_turning_recording_off_says_what_is_no_longer_recorded(world):
    world.agent.send(turn(), turn())
    proposal, found = forecast(world, "features", enabled=[])
    assert ([source["turns_a_day"] for source in found["stops_storing"]], found["feed_on"]) == ([2], False)
    assert "Recording stops for every source" in world.pages().get(page_of(proposal, world.space)).text


def test_webhooks_and_prices_have_consequences_too(world):
    world.agent.send(turn(flags=["error"]), turn())
    api, pages = world.api(), world.pages()
    endpoint = {"endpoint_id": "siem", "url": "https://siem.example.com/in", "event_types": ["turn.flagged"]}
    proposal = propose(api, world.space, "webhook-endpoints", [endpoint])
    (destination,) = api.get(path_of(proposal, "consequences")).json()["destinations"]
    assert (destination["events_before"], destination["events_after"]) == (0, 1)
    assert "What leaves this installation" in pages.get(page_of(proposal, world.space)).text

    proposal, found = forecast(world, "measurement", prices={"m1": {"input": 1000, "output": 2000}})
    assert found["repriced_models"] == [{"model": "m1", "calls": 2, "usd_before": None, "usd_after": 2.2}]
    assert "2.20" in pages.get(page_of(proposal, world.space)).text


def test_a_large_space_counts_after_the_page_has_opened(world, monkeypatch):
    monkeypatch.setattr(consequences, "FEW_TURNS", 1)
    world.agent.send(turn(), turn())
    proposal, pages = forecast(world, required_pins=["assembler"])[0], world.pages()
    panel = page_of(proposal, world.space, "consequences")
    page = pages.get(page_of(proposal, world.space)).text
    assert panel in page
    assert "2 stored turns stop" not in page
    assert "2 stored turns stop" in pages.get(panel).text
