import pytest

from apps.audit.models import Receipt
from apps.conversations.models import Message
from apps.conversations.selectors import open_message
from apps.privacy.drops import run_drops
from apps.replay.models import RunNote
from apps.turns.models import DailyTotal, IndexEntry, TurnBody
from tests.replay.support import report, scenario_of
from tests.support.privacy import ago
from tests.support.records import message, turn


def selection(world, **members):
    return {"source_id": str(world.source.id), "since": ago(hours=1), "until": ago(hours=-1), **members}


def read(world, record):
    return world.agent.get(f"/v1/turns/{record['turn_id']}")


def test_values_of_one_source_and_range_go_while_frames_and_held_turns_stay(world, officer):
    sent = turn(args={"note": "canary"}, flags=["error"])
    sent["calls"][1]["observations"] = [{"ref": "order:shop:1", "fields": {"note": "canary"}}]
    sent["interactions"] = [{"kind": "attribute", "name": "diet", "value": "canary"}]
    held, earlier, foreign = turn(conversation_id="held"), turn(started_at=ago(hours=2)), turn()
    world.agent.send(sent, held, earlier)
    world.key("track", source=world.new_source()).send(foreign)
    world.agent.send_events(message("canary"), message("Held text", conversation_id="held"))
    officer.hold(conversation_id="held")
    entry = IndexEntry.objects.values().get()

    body = selection(world, with_messages=True)
    preview = officer.api.post("/v1/retention/drops/preview", body).json()
    assert preview == {"turns": 1, "messages": 1, "held_turns": 1, "held_messages": 1}
    drop_id = officer.api.post("/v1/retention/drops", body | {"reason": "Health data"}).json()["drop_id"]
    world.agent.send(afterwards := turn())
    run_drops()

    drop = officer.api.get(f"/v1/retention/drops/{drop_id}").json()
    assert (drop["status"], drop["dropped"]) == ("completed", {"turns": 1, "messages": 1})
    assert drop["retained"] == {"turns": 1, "messages": 1}
    assert officer.api.get("/v1/retention/drops").json()["items"] == [drop]
    response = read(world, sent)
    assert "canary" not in response.text
    assert len(response.json()["record"]["calls"]) == 2
    assert [blocker["reason"] for blocker in response.json()["replay_blockers"]] == ["content_mode"]
    assert TurnBody.objects.get(turn__turn_id=sent["turn_id"]).contents is None
    assert all("shipped" in read(world, record).text for record in (held, earlier, foreign, afterwards))
    assert {open_message(row).text for row in Message.objects.all()} == {None, "Held text"}

    assert IndexEntry.objects.values().get() == entry
    assert (
        Receipt.objects.get(action="turn.rewritten").detail["before"] == bytes(entry["record_digest"]).hex()
    )
    assert Receipt.objects.get(action="values.dropped").detail["retained_turns"] == "1"
    assert sum(DailyTotal.objects.values_list("turns", flat=True)) == 5


def test_preview_counts_only_what_the_drop_then_changes(world, officer, monkeypatch):
    observing = turn(mode="pointer")
    observing["calls"][1]["observations"] = [{"ref": "order:shop:1", "fields": {"note": "canary"}}]
    world.agent.send(observing, untouched := turn(mode="pointer"), turn(mode="hash_only"))
    ended = {
        "type": "conversation.ended",
        "conversation_id": "c",
        "idempotency_key": "e",
        "occurred_at": ago(),
    }
    world.agent.send_events(message(), message(content={"type": "image", "media_ref": "photo"}), ended)

    def preview():
        return officer.api.post("/v1/retention/drops/preview", selection(world, with_messages=True)).json()

    assert preview() == {"turns": 1, "messages": 1, "held_turns": 0, "held_messages": 0}
    officer.api.post("/v1/retention/drops", selection(world, with_messages=True, reason="Health data"))
    run_drops()
    assert officer.api.get("/v1/retention/drops").json()["items"][0]["dropped"] == {"turns": 1, "messages": 1}
    assert not any(preview().values())
    assert read(world, observing).json()["record"]["blobs"] == observing["blobs"]
    assert [bool(read(world, one).json()["replay_blockers"]) for one in (observing, untouched)] == [
        True,
        False,
    ]

    monkeypatch.setattr("apps.privacy.drops.MOST_OPENED", 1)
    assert preview().items() >= {"turns": 3, "messages": 2, "at_most": True}.items()


def test_run_notes_go_with_the_values_that_they_may_quote(world, officer):
    report(world, scenario_of(world), "f", detail="The result was: canary")
    assert RunNote.objects.exists()
    officer.api.post("/v1/retention/drops", selection(world, reason="Health data"))
    run_drops()
    assert not RunNote.objects.exists()


def test_messages_keep_their_text_unless_asked(world, officer):
    world.agent.send_events(message("Stays"))
    officer.api.post("/v1/retention/drops", selection(world, reason="Health data"))
    run_drops()
    assert open_message(Message.objects.get()).text == "Stays"


@pytest.mark.parametrize(
    "change", [{"until": "2020-01-01T00:00:00Z"}, {"since": "0001-01-01T00:00:00Z"}, {"reason": " "}]
)
def test_bad_request_is_refused(world, officer, change):
    assert (
        officer.api.post("/v1/retention/drops", selection(world, reason="Health data") | change).status_code
        == 422
    )


def test_source_of_another_space_is_not_found(world, officer):
    body = selection(world, source_id=str(world.new_source(space=world.production).id))
    assert officer.api.post("/v1/retention/drops/preview", body).status_code == 404


def test_drop_is_not_done_while_a_hold_that_ended_meanwhile_has_left_values(world, officer, monkeypatch):
    world.agent.send(turn(conversation_id="held", result="canary"))
    hold_id = officer.hold(conversation_id="held")
    drop_id = officer.api.post("/v1/retention/drops", selection(world) | {"reason": "Health"}).json()[
        "drop_id"
    ]

    with monkeypatch.context() as late_in_the_run:
        late_in_the_run.setattr("apps.privacy.drops.regroup", lambda _space: officer.release(hold_id))
        run_drops()
    assert officer.api.get(f"/v1/retention/drops/{drop_id}").json()["status"] == "running"
    run_drops()
    drop = officer.api.get(f"/v1/retention/drops/{drop_id}").json()
    assert (drop["status"], drop["dropped"]["turns"]) == ("completed", 1)
    assert world.space.turns.get().body.contents is None
