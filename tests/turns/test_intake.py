import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
import zstandard
from django.db import connection
from django.db.models import Sum
from django.test.utils import CaptureQueriesContext
from hypothesis import given, settings
from niadra.models.turns import TurnView
from niadra.turns.digest import digest

from apps.api import bodies
from apps.turns.models import DailyTotal, Turn
from tests.core.test_canonical import json_values
from tests.support.records import CARD, blob, turn

MIB = 2**20


def read(world, record):
    response = world.agent.get(f"/v1/turns/{record['turn_id']}")
    assert response.status_code == 200
    TurnView.model_validate_json(response.content)
    return response.json()


@pytest.mark.parametrize(
    ("encoding", "encode"), [("", bytes), ("gzip", gzip.compress), ("zstd", zstandard.compress)]
)
def test_turn_is_readable_right_after_its_answer(world, encoding, encode):
    record = turn()
    response = world.agent.post(
        "/v1/turns", encode(json.dumps({"turns": [record]}).encode()), Content_Encoding=encoding
    )
    assert (response.status_code, response.json()) == (200, {"accepted": 1, "duplicates": 0, "errors": []})
    view = read(world, record)
    assert view["record"]["blobs"] == record["blobs"]
    assert (view["tier"], view["replayable"]) == ("short", True)


def test_repeats_count_once(world):
    record = turn()
    assert world.agent.send(record, record).json()["duplicates"] == 1
    assert world.agent.send(record | {"agent": {"name": "other"}}).json()["duplicates"] == 1
    assert read(world, record)["record"]["agent"]["name"] == "support"
    assert DailyTotal.objects.get().turns == 1


@pytest.mark.parametrize(
    "value", [{"a\0b": "a\0b"}, {"order": 107505301260286111}, None, "Inspeção 你好 👍🏽", 1.0]
)
def test_value_survives_with_its_digest(world, value):
    record = turn(result=value)
    assert world.agent.send(record).status_code == 200
    assert read(world, record)["record"]["blobs"]["b:2"] == blob(value)


def test_any_json_value_is_accepted_with_the_sdks_digest(world):
    @settings(max_examples=60)
    @given(json_values)
    def check(value):
        assert world.agent.send(turn(result=value)).json()["accepted"] == 1

    check()


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"turn_id": "canary\n"}, "turn_id"),
        ({"conversation_id": None}, "conversation_id"),
        ({"conversation_id": "canary" * 100}, "conversation_id"),
        ({"content_mode": "canary"}, "content_mode"),
        ({"spec": "canary"}, "spec"),
        ({"content_mode": "hash_only"}, "blobs.b:1.content"),
        ({"content_mode": "hash_only", "surprise": 1}, "blobs.b:1.content"),
        ({"content_mode": "hash_only", "blobs": {"b:1": blob(1, "pointer")}}, "blobs.b:1.pointer"),
        ({"blobs": {"b:1": blob(1) | {"sha256": "canary"}}}, "blobs[...].sha256"),
        ({"blobs": {"b:1": blob(1) | {"content": "canary"}}}, "blobs.b:1.sha256"),
        ({"blobs": {"b:1": blob(1) | {"size": 2}}}, "blobs.b:1.size"),
    ],
)
def test_bad_record_is_named_without_its_value_and_the_rest_is_stored(world, change, field):
    response = world.agent.send(turn(), turn() | change, turn())
    assert (response.status_code, response.json()["accepted"]) == (207, 2)
    [error] = response.json()["errors"]
    assert error["index"] == 1
    assert error["detail"].startswith(f"{field}: ")
    assert "canary" not in error["detail"]


@pytest.mark.parametrize("literal", ['"\\ud83d"', "NaN", "1e999"])
def test_unreadable_literal_costs_only_its_own_value(world, literal):
    good = turn(result={"order": 107505301260286111})
    body = json.dumps({"turns": [turn(result="HERE"), good]}).replace('"HERE"', literal)
    answer = world.agent.post("/v1/turns", body.encode()).json()
    assert answer["accepted"] == 2
    assert read(world, good)["record"]["blobs"] == good["blobs"]


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"\xff", b'{"turns":[]}', b'{"turns":[{}],"x":[]}', b'{"turns":[' + b"[" * 10**5],
    ids=range(7),
)
def test_unusable_body_is_a_problem(world, body):
    response = world.agent.post("/v1/turns", body)
    assert (response.status_code, response["Content-Type"]) == (422, "application/problem+json")
    assert response.json()["detail"].startswith("body")


def test_oversize_turn_does_not_use_up_its_id(world):
    big = turn(result="x" * 4 * MIB)
    assert world.agent.send(big).json()["code"] == "turn_too_large"
    assert world.agent.send(turn(turn_id=big["turn_id"], mode="hash_only")).json()["accepted"] == 1


@pytest.mark.parametrize(("encoding", "encode"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_small_body_that_inflates_past_the_limit_is_413(world, encoding, encode):
    assert (
        world.agent.post("/v1/turns", encode(b" " * 17 * MIB), Content_Encoding=encoding).status_code == 413
    )
    assert world.agent.post("/v1/turns", b"plain", Content_Encoding=encoding).status_code == 422


def test_large_body_waits_for_a_slot_while_small_ones_pass(world, monkeypatch):
    monkeypatch.setattr(bodies, "_large_bodies", slots := threading.BoundedSemaphore(1))
    large = turn(result="x" * 2 * MIB)
    with slots:
        refused = world.agent.send(large)
        assert (refused.status_code, refused["Retry-After"]) == (429, "2")
        assert world.agent.send(turn()).status_code == 200
    assert [world.agent.send(large).status_code for _ in range(2)] == [200, 200]


def test_mode_that_keeps_more_is_refused_and_shown_on_the_sources_page(world):
    world.configure("recording", content_mode="hash_only")
    answer = world.agent.send(turn(result="canary"), turn(mode="pointer"), turn(mode="hash_only")).json()
    assert [error["code"] for error in answer["errors"]] == ["content_mode_refused"] * 2
    assert Turn.objects.count() == 1
    page = world.pages().get(f"/s/acme-sandbox/sources/{world.source.id}/").text
    assert "content_mode_refused" in page
    assert "stays on digests" in page
    assert "canary" not in page


def test_masked_arguments_get_a_new_digest_and_the_original_is_never_served(world):
    record = turn(args={"note": f"card {CARD}"})
    record["calls"][1]["observations"] = [{"ref": "payment:psp:1", "fields": {"cvv": "123"}}]
    world.agent.send(record)
    view = read(world, record)
    masked = {"note": "card [withheld:card ****1111]"}
    assert view["record"]["blobs"]["b:1"] == blob(masked)
    assert view["record"]["calls"][1]["args_hash"] == digest(masked)[0]
    assert view["record"]["calls"][1]["observations"][0]["fields"] == {"cvv": "[withheld:cvv]"}
    assert view["masked_blobs"] == ["b:1"]
    assert record["calls"][1]["args_hash"] not in json.dumps(view)


def test_value_that_cannot_be_masked_is_dropped(world, monkeypatch, caplog):
    def broken(value, *_):
        raise RuntimeError(value)

    monkeypatch.setattr("apps.turns.ingest.redaction.mask_value", broken)
    record = turn(result="canary")
    assert world.agent.send(record).status_code == 200
    view = read(world, record)
    assert view["record"]["completeness"] == "partial"
    assert "canary" not in json.dumps(view)

    from apps.core.logs import JsonFormatter

    lines = [JsonFormatter().format(line) for line in caplog.records]
    assert lines
    assert "canary" not in str(lines)


def test_blockers_follow_the_document_in_force(world):
    record = turn(
        mode="hash_only", fidelity="silver", completeness="partial", build={"pins": {"model": "m1"}}
    )
    world.agent.send(record)
    reasons = [("content_mode", "hash_only"), ("fidelity", "silver"), ("completeness", "partial")]

    def blockers():
        return [tuple(blocker.values()) for blocker in read(world, record)["replay_blockers"]]

    assert blockers() == [*reasons, ("missing_pin", "prompts")]
    world.configure("recording", required_pins=["model"])
    assert blockers() == reasons


def test_queries_do_not_grow_with_the_batch(world):
    def queries(size):
        with CaptureQueriesContext(connection) as captured:
            world.agent.send(*(turn(conversation_id=f"c{n}", flags=["error"]) for n in range(size)))
        return len(captured)

    queries(1)
    assert queries(1) == queries(50) <= 20


def test_our_own_failure_is_a_503_and_stores_nothing(live_world, monkeypatch):
    monkeypatch.setattr("apps.turns.storage.totals.Tally.save", lambda _: 1 / 0)
    response = live_world.agent.send(turn())
    assert (response.status_code, response["Retry-After"]) == (503, "2")
    assert not Turn.objects.exists()


def test_overlapping_batches_store_and_count_each_turn_once(live_world):
    records = [turn(conversation_id=f"c{n % 7}", flags=["error"] * (n % 2)) for n in range(60)]

    def send(batch):
        headers = {"Authorization": f"Bearer {live_world.agent.credential}"}
        return httpx.post(
            f"{live_world.url}/v1/turns", json={"turns": batch}, headers=headers, timeout=60
        ).json()

    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(send, [records[:40], records[:19:-1], records[10:50], records[39::-1]]))
    assert sum(answer["accepted"] for answer in answers) == Turn.objects.count() == 60
    assert DailyTotal.objects.aggregate(turns=Sum("turns"))["turns"] == 60
