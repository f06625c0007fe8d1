import hashlib
import json

import pytest
import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.db import transaction
from django.http import JsonResponse

from apps.api import idempotency
from apps.audit.actors import operator
from apps.audit.models import Receipt, ReceiptNote
from apps.conversations.models import Conversation, HandleLink, HandleMark, LateLink, Message
from apps.conversations.selectors import conversation_key, open_handle
from apps.conversations.typed_handles import set_phone_region
from apps.core.crypto.signing import public_key
from apps.privacy.erasure import export_erasures, job, reapply_erasures, run_erasures
from apps.privacy.models import Erasure, LegalHold, ObjectList
from apps.privacy.sweep import sweep_all
from apps.search.tables import MESSAGES, TURNS
from apps.spaces.models import Answer
from apps.turns.models import DailyTotal, IndexEntry, Promotion, Turn, TurnBody
from apps.turns.storage.keeping import promote
from apps.webhooks.models import Event
from tests.support.privacy import CUSTOMER, EMAIL, SOMEONE_ELSE, after, ago, ids, stored_turn_ids
from tests.support.records import PHONE, message, turn


def nonzero(counts):
    return {name: count for name, count in counts.items() if count}


def linked_handles(world):
    return {open_handle(world.space, link).value for link in HandleLink.objects.all()}


def test_conversation_goes_with_every_copy_and_the_counts_are_true(world, officer):
    flagged, plain, other = (
        turn(flags=["error"], task_id="t"),
        turn(),
        turn(conversation_id="other", flags=["error"]),
    )
    world.agent.send(flagged, plain, other)
    world.agent.send_events(
        message(task_id="t", handles=[CUSTOMER, EMAIL]),
        message(conversation_id="other", handles=[SOMEONE_ELSE]),
    )
    key = conversation_key(world.space, "conversation-1")
    promote(world.space, conversation_key=key, reason="complaint", note="canary", actor=operator())
    promote(world.space, turn_ids=ids(plain, other), reason="review", note="canary", actor=operator())
    officer.release(officer.hold("canary", conversation_id="conversation-1"))
    idempotency.once(world.space, "k", "request", lambda: JsonResponse({"record": plain}))
    answers = Answer.objects.count()

    requested = officer.request(conversation_id="conversation-1")
    assert (requested["status"], requested["target_id"]) == ("pending", str(key))
    erasure = officer.follow(requested)

    assert (erasure["status"], erasure["retained"]) == ("completed", {})
    assert erasure["erased"] == {
        "turns": 2,
        "messages": 1,
        "conversations": 1,
        "handles": 4,
        "mentions": 0,
        "notes": 4,
        "notifications": 1,
    }
    assert stored_turn_ids() == ids(other)
    assert [model.objects.count() for model in (TurnBody, IndexEntry, Message, Promotion)] == [1, 1, 1, 1]
    assert linked_handles(world) == {SOMEONE_ELSE["value"]}
    assert not [note for note in ReceiptNote.objects.all() if "canary" in note.text]
    assert LegalHold.objects.values_list("target_label", "reason", "release_reason").get() == ("", "", "")
    assert [event.data["turn_id"] for event in Event.objects.filter(type="turn.flagged")] == [
        other["turn_id"]
    ]
    assert Answer.objects.count() == answers, "one was deleted, and the erasure's own was added"
    assert sum(DailyTotal.objects.values_list("turns", flat=True)) == 3


def test_receipt_is_signed_hashed_as_the_protocol_says_and_announced(world, officer):
    world.agent.send(turn())
    erasure = officer.forget(conversation_id="conversation-1")
    receipt = erasure["receipt"]
    statement = receipt["statement"]
    assert receipt["public_key"] == public_key()
    key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key()))
    key.verify(bytes.fromhex(receipt["signature"]), rfc8785.dumps(statement))

    hashed = {name: erasure[name] for name in ("request_id", "target_kind", "target_id")}
    hashed |= {name: erasure[name].replace("Z", "+00:00") for name in ("requested_at", "completed_at")}
    text = json.dumps(
        hashed | {"tables": erasure["erased"], "export_runs": []}, sort_keys=True, separators=(",", ":")
    )
    assert erasure["receipt_hash"] == statement["receipt_hash"] == hashlib.sha256(text.encode()).hexdigest()

    run_erasures()
    event = Event.objects.get(type="erasure.completed")
    assert (event.data["receipt_hash"], event.data["erased"]["turns"]) == (erasure["receipt_hash"], 1)
    assert Receipt.objects.get(action="erasure.completed").detail["signature"] == receipt["signature"]
    assert Receipt.objects.get(action="privacy.forget").actor_kind == "key"


@pytest.mark.parametrize("target", [{"conversation_id": "x"}, {"task_id": "x"}, {"handle": EMAIL}])
def test_unknown_target_completes_with_zero_counts(world, officer, target):
    world.agent.send(record := turn())
    erasure = officer.forget(**target)
    assert (erasure["status"], nonzero(erasure["erased"])) == ("completed", {})
    assert stored_turn_ids() == ids(record)


def test_handle_takes_every_mode_alias_and_task_and_lists_the_companys_objects(world, officer):
    pointed = turn(mode="pointer", conversation_id="ticket")
    in_task, other = turn(conversation_id="only-turns", task_id="t"), turn(conversation_id="other")
    world.agent.send(turn(), turn(mode="hash_only"), pointed, in_task, other)
    world.agent.send_events(
        message(conversation_aliases=["ticket"], content={"type": "audio", "media_ref": "s3://calls/1.wav"}),
        message(conversation_id=None, task_id="t"),
        message(conversation_id=None),
        message(conversation_id="other", handles=[SOMEONE_ELSE]),
    )
    preview = officer.api.post("/v1/forget/preview", {"target": "handle", "handle": CUSTOMER}).json()
    erasure = officer.forget(handle={"type": "wa_jid", "value": f"{PHONE[1:]}@s.whatsapp.net"})

    assert preview["erased"] == {"turns": 4, "messages": 3}
    assert preview["erased"].items() <= erasure["erased"].items()
    assert stored_turn_ids() == ids(other)
    assert linked_handles(world) == {SOMEONE_ELSE["value"]}
    objects = f"/v1/forget/{erasure['request_id']}/objects"
    expected = sorted(["s3://calls/1.wav", *(blob["pointer"] for blob in pointed["blobs"].values())])
    assert (erasure["objects_to_delete"], officer.api.get(objects).json()["items"]) == (3, expected)

    with after(days=31):
        assert officer.api.get(objects).json()["items"] == []
        sweep_all(actor=operator())
    assert not (ObjectList.objects.exists() or HandleMark.objects.exists() or Conversation.objects.exists())


def test_handle_spares_other_people_in_a_shared_task(world, officer):
    theirs = turn(conversation_id="other", task_id="campaign")
    world.agent.send(turn(task_id="campaign"), theirs)
    world.agent.send_events(
        message(task_id="campaign"),
        message(conversation_id=None, task_id="campaign"),
        message(conversation_id="other", task_id="campaign", handles=[SOMEONE_ELSE]),
    )
    assert officer.forget(handle=CUSTOMER)["erased"]["messages"] == 2
    world.agent.send(late := turn(conversation_id="other", task_id="campaign", started_at=ago(hours=1)))
    assert stored_turn_ids() == ids(theirs, late)
    assert linked_handles(world) == {SOMEONE_ELSE["value"]}


def test_task_takes_its_turns_and_leaves_the_rest_of_their_conversations(world, officer):
    world.agent.send(turn(task_id="t"), turn(conversation_id=None, task_id="t"), rest := turn())
    assert officer.forget(task_id="t")["erased"]["turns"] == 2
    assert stored_turn_ids() == ids(rest)


def test_handle_finds_kept_turns_of_an_alias_after_a_sweep(world, officer):
    world.agent.send(turn(conversation_id="ticket", flags=["error"]))
    world.agent.send_events(message(conversation_aliases=["ticket"]))
    with after(days=20):
        sweep_all(actor=operator())
        assert nonzero(officer.forget(handle=CUSTOMER)["erased"]).keys() >= {"turns", "messages"}
    assert not Turn.objects.exists()


def test_stragglers_are_accepted_and_discarded_for_30_days(world, officer):
    before = ago(minutes=1)
    erasure = officer.request(conversation_id="conversation-1")
    assert world.agent.send(turn(started_at=before)).json()["accepted"] == 1
    assert world.agent.send_events(message(occurred_at=before)).json()["accepted"] == 1
    assert not (Turn.objects.exists() or Message.objects.exists() or HandleLink.objects.exists())

    world.agent.send(later := turn())
    world.agent.send_events(message())
    officer.follow(erasure)
    assert (stored_turn_ids(), Message.objects.count(), linked_handles(world)) == (ids(later), 1, {PHONE})
    with after(days=31):
        world.agent.send(old := turn(started_at=before))
    assert stored_turn_ids() == ids(later, old)


@pytest.mark.parametrize("dated_before", [True, False])
def test_turns_that_came_before_the_message_naming_the_person_go_when_it_comes(world, officer, dated_before):
    world.agent.send(turn(), turn(conversation_id="ticket"))
    occurred = {"occurred_at": ago(seconds=5)} if dated_before else {}
    erasure = officer.forget(handle=CUSTOMER)
    assert erasure["erased"]["turns"] == 0

    world.agent.send_events(message(conversation_aliases=["ticket"], **occurred))
    world.agent.send(turn(started_at=ago(minutes=1)))
    erasure = officer.follow(erasure)
    assert (erasure["status"], erasure["erased"]["turns"]) == ("completed", 2)
    assert erasure["receipt"]["statement"]["revision"] == 2
    assert not (Turn.objects.exists() or LateLink.objects.exists())
    assert Message.objects.count() == (not dated_before)


def test_alias_named_after_the_erasure_is_erased_too(world, officer):
    world.agent.send(turn(conversation_id="ticket"))
    erasure = officer.forget(conversation_id="conversation-1")
    world.agent.send_events(message(conversation_aliases=["ticket"], occurred_at=ago(minutes=1)))
    assert officer.follow(erasure)["erased"]["turns"] == 1


def test_person_who_comes_back_is_recorded_and_can_be_erased_again(world, officer):
    world.agent.send_events(message())
    first = officer.forget(handle=CUSTOMER)
    world.agent.send(new := turn(conversation_id="new"), continued := turn())
    world.agent.send_events(message(conversation_id="new"))
    key = conversation_key(world.space, "new")
    promote(world.space, conversation_key=key, reason="complaint", note="Later", actor=operator())

    assert officer.follow(first)["receipt"] == first["receipt"]
    assert (stored_turn_ids(), Promotion.objects.get().note) == (ids(new, continued), "Later")
    assert officer.forget(handle=CUSTOMER)["erased"]["turns"] == 2


def test_hold_keeps_its_part_and_the_last_release_finishes_the_job(world, officer):
    world.agent.send(held := turn(), turn(conversation_id="free"))
    world.agent.send_events(message(), message(conversation_id="free"))
    first, second = (officer.hold(conversation_id="conversation-1") for _ in range(2))
    erasure = officer.forget(handle=CUSTOMER)
    assert (erasure["status"], erasure["erased"]["turns"]) == ("completed", 1)
    assert erasure["retained"] == {"turns": 1, "messages": 1, "legal_holds": 2}
    world.agent.send(straggler := turn(started_at=ago(minutes=1)), later := turn())

    officer.release(first)
    assert officer.follow(erasure)["retained"] == {"turns": 2, "messages": 1, "legal_holds": 1}
    assert stored_turn_ids() == ids(held, straggler, later)
    officer.release(second)
    erasure = officer.follow(erasure)
    assert (erasure["erased"]["turns"], erasure["erased"]["messages"], erasure["retained"]) == (3, 2, {})
    assert (stored_turn_ids(), linked_handles(world)) == (ids(later), set())


def test_hold_on_a_task_keeps_its_turns_from_the_erasure_of_their_conversation(world, officer):
    world.agent.send(held := turn(task_id="t"), turn())
    hold_id = officer.hold(task_id="t")
    erasure = officer.forget(conversation_id="conversation-1")
    assert (stored_turn_ids(), erasure["retained"]) == (ids(held), {"turns": 1, "legal_holds": 1})
    officer.release(hold_id)
    assert officer.follow(erasure)["erased"]["turns"] == 2


def test_straggler_kept_by_a_later_hold_goes_at_its_release(world, officer):
    erasure = officer.forget(conversation_id="conversation-1")
    hold_id = officer.hold(conversation_id="conversation-1")
    world.agent.send(turn(started_at=ago(minutes=1)))
    officer.release(hold_id)
    assert officer.follow(erasure)["erased"]["turns"] == 1


def test_hold_placed_between_two_batches_wins_for_the_rest(world, officer, monkeypatch):
    world.agent.send(*(turn() for _ in range(5)))
    erase_turns = job._erase_turns

    def then_hold(*arguments):
        erase_turns(*arguments)
        if not LegalHold.objects.exists():
            officer.hold(conversation_id="conversation-1")

    monkeypatch.setattr(job, "BATCH", 2)
    monkeypatch.setattr(job, "_erase_turns", then_hold)
    erasure = officer.forget(conversation_id="conversation-1")
    assert (erasure["erased"]["turns"], erasure["retained"]["turns"], Turn.objects.count()) == (2, 3, 3)


def test_failure_in_a_batch_loses_no_count_and_holds_up_no_other_erasure(world, officer, monkeypatch):
    world.agent.send(*(turn(mode="pointer") for _ in range(5)), turn(conversation_id="other"))
    delete_turns, calls = job.delete_turns, []

    def fail_the_second(*arguments, **options):
        calls.append(delete_turns(*arguments, **options))
        if len(calls) == 2:
            raise OSError("The disk is full.")
        return calls[-1]

    monkeypatch.setattr(job, "BATCH", 2)
    monkeypatch.setattr(job, "delete_turns", fail_the_second)
    first = officer.request(conversation_id="conversation-1")
    assert officer.forget(conversation_id="other")["status"] == "completed"
    [failed] = officer.api.get("/v1/forget", status="failed").json()["items"]
    assert (failed["erased"]["turns"], failed["objects_to_delete"], Turn.objects.count()) == (2, 4, 3)
    with after(minutes=2):
        done = officer.follow(first)
    assert (done["status"], done["erased"]["turns"], done["objects_to_delete"]) == ("completed", 5, 10)


def test_damaged_rows_do_not_stop_an_erasure(world, officer):
    world.agent.send(turn(mode="pointer"))
    world.agent.send_events(message())
    TurnBody.objects.update(frame=b"damaged")
    Message.objects.update(payload=b"damaged")
    assert officer.forget(handle=CUSTOMER)["status"] == "completed"
    assert not (Turn.objects.exists() or Message.objects.exists() or HandleLink.objects.exists())


def test_same_key_gives_the_same_request_and_spaces_stay_apart(world, officer):
    world.agent.send(record := turn())
    api, body = (
        world.api(space=world.production),
        {"target": "conversation", "conversation_id": "conversation-1"},
    )
    first, again = (api.post("/v1/forget", body, Idempotency_Key="k").json() for _ in range(2))
    assert first == again
    assert api.post("/v1/forget", body | {"conversation_id": "c"}, Idempotency_Key="k").status_code == 409
    run_erasures()
    assert stored_turn_ids() == ids(record)
    assert officer.api.get(f"/v1/forget/{first['request_id']}").status_code == 404


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"target": "profile", "profile_id": "p"}, "no profiles"),
        ({"target": "object"}, "business object"),
        ({"target": "handle", "conversation_id": "c"}, "names a conversation"),
        ({"target": "conversation"}, "exactly one"),
    ],
)
def test_bad_target_is_refused_with_its_cause(officer, body, cause):
    response = officer.api.post("/v1/forget", body)
    assert response.status_code == 422
    assert cause in response.json()["detail"]
    assert not Erasure.objects.exists()


def test_erasures_since_a_backup_are_applied_again_and_later_holds_still_win(world, officer):
    held, other = turn(conversation_id="held"), turn(conversation_id="other")
    world.agent.send(turn(), held, other)
    with transaction.atomic():
        # The backup has neither the messages that tie these turns to the person, nor the hold.
        world.agent.send_events(message(), message(conversation_id="held"))
        hold_id = officer.hold(conversation_id="held")
        erasure = officer.forget(handle=CUSTOMER)
        exported = json.dumps(export_erasures())
        transaction.set_rollback(True)
    assert Turn.objects.count() == 3
    assert PHONE[1:] not in exported

    assert [reapply_erasures(json.loads(exported), operator()) for _ in range(2)] == [1, 0]
    assert stored_turn_ids() == ids(held, other)
    officer.release(hold_id)
    assert officer.follow(erasure)["erased"]["turns"] == 2


@pytest.mark.parametrize(
    ("handle", "written"),
    [(EMAIL, "Customer@Example.com"), (CUSTOMER, "+55 11 91234-5678"), (CUSTOMER, "(011) 91234-5678")],
)
@pytest.mark.parametrize("place", ["turn", "message"])
def test_handle_that_a_backup_only_mentions_is_erased_again(world, officer, handle, written, place):
    set_phone_region(world.space, "BR", actor=operator())
    text = f"Write to other@example.com or\n{written}"
    if place == "turn":
        world.agent.send(turn(args={"note": text}))
    else:
        world.agent.send_events(message(text, handles=[SOMEONE_ELSE]))
    with transaction.atomic():
        erasure = officer.forget(handle=handle)
        exported = json.dumps(export_erasures())
        transaction.set_rollback(True)

    assert reapply_erasures(json.loads(exported), operator()) == 1
    assert nonzero(officer.follow(erasure)["erased"]) == nonzero(erasure["erased"]) == {"mentions": 1}
    [stored] = [*TURNS.texts(world.space), *MESSAGES.texts(world.space)]
    assert b"other@example.com" in stored and b"[erased]" in stored
    assert written[-9:].encode() not in stored.replace(b"other@example.com", b"")
    assert Erasure.objects.get().sought == ""


def test_scenario_says_that_a_turn_is_missing_and_keeps_nothing_of_it(world, officer):
    erased, other = turn(args="canary"), turn(conversation_id="other")
    world.agent.send(erased, other)

    def scenario(name, *records):
        quotes = [
            {"id": f"a{n}", "kind": "lexicon", "args": {"must_include": [text]}, "turn_id": record["turn_id"]}
            for n, (record, text) in enumerate(zip(records, ("canary", "shipped"), strict=False))
        ]
        body = {"name": name, "turn_ids": [record["turn_id"] for record in records], "assertions": quotes}
        return f"/v1/scenarios/{world.agent.post('/v1/scenarios', body).json()['scenario_id']}"

    mixed, alone = scenario("Late orders", erased, other), scenario("The canary complaint", erased)
    assert officer.forget(conversation_id="conversation-1")["erased"]["turns"] == 1
    for url in (mixed, alone):
        response = world.agent.get(url)
        assert response.json()["missing_turn_ids"] == [erased["turn_id"]]
        assert "canary" not in response.text
    assert [assertion["id"] for assertion in world.agent.get(mixed).json()["assertions"]] == ["a1"]
    pages = world.pages()
    assert "1 turn missing" in pages.get("/s/acme-sandbox/scenarios/").text
    assert pages.get(f"/s/acme-sandbox{alone.removeprefix('/v1')}/").status_code == 200


def test_late_turn_of_an_erased_conversation_is_kept_by_a_hold_on_its_task(world, officer):
    late, unheld = turn(task_id="refund-7"), turn(task_id="refund-8")
    hold_id = officer.hold(task_id="refund-7")
    erasure = officer.forget(conversation_id="conversation-1")
    world.agent.send(late, unheld)
    assert stored_turn_ids() == ids(late)
    officer.release(hold_id)
    assert (officer.follow(erasure)["erased"]["turns"], stored_turn_ids()) == (1, set())
