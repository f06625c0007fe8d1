import json
from uuid import uuid4

from niadra.turns.digest import digest

from apps.audit.models import Receipt
from apps.conversations.models import Message
from apps.conversations.selectors import open_message
from apps.privacy.erasure.job import erase_what_is_due
from apps.privacy.models import Erasure, Mention
from tests.support.privacy import CUSTOMER, SOMEONE_ELSE, ago
from tests.support.records import PHONE, message, turn


def test_handle_leaves_other_peoples_records_as_their_holds_allow(world, officer):
    quoting = turn(conversation_id="other", args={"transfer_to": PHONE}, flags=["error"])
    held = turn(conversation_id="held", result=f"Referred by {PHONE}")
    world.agent.send(turn(args=PHONE), quoting, held, turn(conversation_id="other"))
    world.agent.send_events(
        message(f"I am {PHONE}"),
        message("My partner is on 11 91234-5678", conversation_id="other", handles=[SOMEONE_ELSE]),
    )
    hold_id = officer.hold(conversation_id="held")
    erasure = officer.request(handle=CUSTOMER)
    erase_what_is_due()
    assert (Erasure.objects.get().status, Erasure.objects.get().erased["turns"]) == ("running", 1)

    erasure = officer.follow(erasure)
    assert (erasure["status"], erasure["erased"]["mentions"], erasure["retained"]) == (
        "completed",
        2,
        {"mentions": 1},
    )
    assert open_message(Message.objects.get()).text == "My partner is on [erased]"
    record = world.agent.get(f"/v1/turns/{quoting['turn_id']}").json()["record"]
    clean = {"transfer_to": "[erased]"}
    assert (record["blobs"]["b:1"]["content"], record["calls"][1]["args_hash"]) == (clean, digest(clean)[0])
    assert Receipt.objects.get(action="turn.rewritten").detail["cause"] == "erasure"
    assert PHONE in world.agent.get(f"/v1/turns/{held['turn_id']}").text

    officer.release(hold_id)
    assert officer.follow(erasure)["retained"] == {}
    assert PHONE not in world.agent.get(f"/v1/turns/{held['turn_id']}").text
    assert (Erasure.objects.get().sought, Mention.objects.count()) == ("", 0)


def test_page_erases_mentions_of_someone_who_never_wrote(world, officer):
    world.agent.send_events(message(f"Call {PHONE}", handles=[SOMEONE_ELSE]))
    pages = world.pages()
    url = pages.post("/s/acme-sandbox/erasures/", {"kind": "typed", "value": PHONE}).url
    assert PHONE in pages.get(url).text
    pages.post(url, {"reason": "Request 88", "understood": "on"})
    officer.follow({"request_id": Erasure.objects.get().id})
    assert open_message(Message.objects.get()).text == "Call [erased]"


def test_handle_leaves_interactions_references_and_effect_keys(world, officer):
    ref, key = f"contact:crm:{PHONE}", f"sms:{PHONE}"
    shown = {"pos": 1, "ref": ref, "shown": {"phone": PHONE}}
    quoting = turn(conversation_id="other", mode="hash_only", effects=[{"key": key, "state": "done"}])
    quoting["calls"][1] |= {"observations": [{"ref": ref, "fields": {}}], "effect_key": key}
    quoting["claims"] = [
        {
            "category": "price",
            "span": [0, 1],
            "action": "none",
            "verdict": "matched",
            "evidence": {"ref": ref},
        }
    ]
    quoting["interactions"] = [
        {"kind": "attribute", "name": "partner", "value": PHONE},
        {"kind": "preference", "attr": "call.to", "op": "in", "values": [PHONE, 7], "strength": "must"},
        {"kind": "watch", "ref": ref, "condition": f"tell {PHONE}", "consent_event_key": "k"},
        {
            "kind": "presented",
            "exposure_id": str(uuid4()),
            "list_id": "l",
            "delivered_at": ago(),
            "items": [shown],
        },
    ]
    assert world.agent.send(quoting).status_code == 200
    path = f"/v1/turns/{quoting['turn_id']}"
    before = json.dumps(world.agent.get(path).json()["record"])
    assert officer.forget(handle=CUSTOMER)["erased"]["mentions"] == 1
    assert json.dumps(world.agent.get(path).json()["record"]) == before.replace(PHONE, "[erased]")


def test_handle_leaves_the_objects_that_an_event_names(world, officer):
    objects = [{"type": "contact", "namespace": "crm", "id": PHONE}, f"contact:crm:{PHONE}"]
    world.agent.send_events(message(handles=[SOMEONE_ELSE], object_refs=objects))
    officer.forget(handle=CUSTOMER)
    named, written = open_message(Message.objects.get()).object_refs
    assert (named.id, written) == ("[erased]", "contact:crm:[erased]")


def test_record_at_its_limits_still_reads_back_after_the_marker_grows_it(world, officer):
    text = ("usr_81 " * 40)[:256]
    quoting = turn(interactions=[{"kind": "attribute", "name": "usr_81", "value": text}])
    quoting["calls"][1]["observations"] = [{"ref": "usr_81:crm:" + "usr_81/" * 73, "fields": {}}]
    assert world.agent.send(quoting).status_code == 200
    assert officer.forget(handle={"type": "app_user_id", "value": "usr_81"})["erased"]["mentions"] == 1
    assert world.agent.get(f"/v1/turns/{quoting['turn_id']}").status_code == 200
