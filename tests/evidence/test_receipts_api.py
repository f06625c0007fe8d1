import json
from datetime import timedelta

import pytest
from django.test import Client

from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.evidence import checks
from apps.evidence.models import SealLeaves
from apps.privacy.sweep import sweep_all
from tests.support import outsider
from tests.support.tampering import guards_off


def every_item(api, path, **query):
    items = []
    while True:
        page = api.get(path, **query).json()
        items += page["items"]
        if not page["next_cursor"]:
            return items
        query["cursor"] = page["next_cursor"]


@pytest.mark.parametrize("prefix", ["/v1", "/v1/organisation"])
def test_outsider_recomputes_every_hash_and_seal(world, history, prefix):
    history.keep("a")
    world.agent.get("/v1/turns/a")
    history.end_day()
    admin, key = world.api(), Client().get("/.well-known/niadra-console-signing-key").text.strip()

    receipts = every_item(admin, f"{prefix}/receipts", order="oldest", limit=3)
    assert [receipt["seq"] for receipt in receipts] == list(range(1, len(receipts) + 1))
    assert [outsider.receipt_hash(receipt) for receipt in receipts] == [
        receipt["hash"] for receipt in receipts
    ]
    assert [receipt["prev_hash"] for receipt in receipts[1:]] == [
        receipt["hash"] for receipt in receipts[:-1]
    ]
    seals = every_item(admin, f"{prefix}/seals", limit=1)
    assert len(seals) == 2
    for seal in seals:
        outsider.check_signature(key, seal["signature"], seal["statement"].encode())
        leaves = [bytes.fromhex(receipt["hash"]) for receipt in receipts if receipt["day"] == seal["day"]]
        assert json.loads(seal["statement"])["receipts"]["tree_root"] == outsider.merkle_root(leaves)


def test_root_is_recomputed_after_its_turns_expire(world, history, monkeypatch):
    monkeypatch.setattr(SealLeaves, "PER_ROW", 2)
    history.keep(*"abcde")
    root = outsider.index_root(world.agent.get(f"/v1/turns/index/{history.today}").json()["items"])
    day = history.end_day()
    history.end_day(days=31)
    sweep_all(actor=operator())
    leaves = every_item(admin := world.api(), f"/v1/seals/{day}/leaves")
    assert outsider.merkle_root([bytes.fromhex(leaf["index_digest"]) for leaf in leaves]) == root
    assert admin.get("/v1/receipts/verify", day=day).json()["turns"] == {
        "present": 0,
        "rewritten": 0,
        "removed": 5,
    }


def test_filters_and_the_protocols_names(world, history):
    history.keep("a")
    history.keep("b", conversation_id="another")
    world.agent.get("/v1/turns/a")
    (admin := world.api()).get("/v1/turns/b")

    [read] = admin.post("/v1/receipts/search", {"conversation_id": "conversation-1"}).json()["items"]
    assert (read["kind"], read["surface"], read["purpose"], read["item_ids"]) == (
        "quality",
        "turn",
        "quality",
        ["a"],
    )
    assert (read["source_id"], read["read_at"]) == (str(world.source.id), read["at"])
    assert read["detail"] == {
        "action": "turn.read",
        "target": "turn:a",
        "key_id": read["actor"]["id"],
        "actor_audience": "customer_agent",
    }
    assert "conversation-1" not in json.dumps(read)

    def actions(**query):
        return [receipt["action"] for receipt in every_item(admin, "/v1/receipts", limit=1, **query)]

    assert actions(source_id=world.source.id) == ["turn.read", "key.issued", "source.created"]
    assert actions(kind="quality") == actions(since=read["at"]) == ["turn.read"] * 2
    assert actions(actor_id=world.admin.id, action="turn.read") == ["turn.read"]
    assert "turn.read" not in actions(until=read["at"])
    assert world.api(space=world.production).get("/v1/receipts").json()["items"] == []


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/v1/receipts", {"profile_id": "p"}),
        ("/v1/receipts", {"target": "a\0b"}),
        ("/v1/receipts", {"cursor": "nonsense"}),
        ("/v1/receipts", {"since": "0001-01-01T00:00:00+05:00"}),
        ("/v1/receipts/verify", {}),
        ("/v1/receipts/verify", {"day": "9999-12-31"}),
        ("/v1/seals/yesterday/leaves", {}),
    ],
)
def test_bad_input_is_refused(world, path, query):
    assert world.api().get(path, **query).status_code == 422


def test_verify_answers_as_the_protocol_does(world, history, monkeypatch):
    history.keep("a", "b")
    (admin := world.api()).get("/v1/turns/a")
    day = history.today

    def verdict(*names):
        answer = admin.get("/v1/receipts/verify", day=day).json()
        return tuple(answer[name] for name in names)

    assert verdict("valid", "receipts", "anchored_root", "root_matches") == (True, 1, None, None)
    history.end_day()
    [event] = [
        item["data"]
        for item in admin.get("/v1/notifications").json()["items"]
        if item["data"].get("day") == str(day)
    ]
    assert verdict("valid", "anchored_root", "heads", "root_matches") == (
        True,
        event["root"],
        event["heads"],
        True,
    )
    assert admin.get("/v1/receipts/verify", day=day + timedelta(days=9)).json()["receipts"] == 0

    monkeypatch.setattr(checks, "MOST_TURNS_AT_ONCE", 1)
    with guards_off():
        Receipt.objects.filter(action="turn.read").update(item_ids=[])
    assert verdict("valid", "breaks", "turns") == (
        False,
        [{"slice": 0, "seq": 7, "reason": "content_mismatch"}],
        None,
    )
