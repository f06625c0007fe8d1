import json
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from apps.audit.actors import operator
from apps.core.db.postgresql.prepared import PreparedStatements
from apps.spaces.services.keys import issue_key, revoke_key, rotate_key, use_key
from apps.spaces.services.sources import count_refusals
from tests.support.agents import converse, sdk_client
from tests.support.records import CARD, turn
from tests.support.sign_in import later
from tests.support.world import Api


@pytest.fixture
def plain_sql(monkeypatch):
    """A prepared statement is logged by its name, which does not show whether it writes."""
    monkeypatch.setattr(PreparedStatements, "call_of", lambda _self, sql, _parameters: sql)


def checkup(world, source=None):
    return world.api().get(f"/v1/sources/{(source or world.source).id}/checkup").json()


def findings(world, source=None):
    return [finding["code"] for finding in checkup(world, source)["findings"]]


def current_refusals(world):
    return [row["code"] for row in checkup(world)["refusals"] if row["current"]]


def dry_run(world, body):
    return world.api().post(f"/v1/sources/{world.source.id}/dry-run", body)


def test_counts_by_mode_and_blocker_follow_the_document_in_force(world):
    world.key(source=world.new_source()).send(turn())
    world.agent.send(turn(mode="hash_only", build={}), turn(build={"pins": {"model": "m1"}}), turn(), turn())
    found = checkup(world)
    assert (found["turns"], found["replayable_turns"], found["arriving_mode"]) == (4, 2, "stored")
    assert found["turns_by_mode"] == {"stored": 3, "hash_only": 1}
    assert {row["blocker"]["value"]: row["turns"] for row in found["blocked"]} == {
        "prompts": 2,
        "model": 1,
        "hash_only": 1,
    }
    assert found["findings"] == []
    world.configure("recording", required_pins=[])
    assert checkup(world)["replayable_turns"] == 3


def test_a_refusal_shows_its_code_count_and_fix_and_none_of_the_payload(world):
    world.configure("recording", content_mode="hash_only")
    world.agent.send(turn(result="canary"), turn(result="canary"))
    [refusal] = checkup(world)["refusals"]
    assert (refusal["code"], refusal["count"]) == ("content_mode_refused", 2)
    shown = world.pages().get(f"/s/acme-sandbox/sources/{world.source.id}/").text
    assert "after one refusal the SDK stays on digests" in shown
    assert "canary" not in shown

    world.configure("recording", content_mode="stored")
    world.agent.send(turn(mode="hash_only"))
    assert (findings(world), current_refusals(world)) == (["stuck_on_digests"], ["content_mode_refused"])
    world.agent.send(turn())
    assert (findings(world), current_refusals(world)) == ([], [])


def test_the_real_sdk_in_pointer_mode_with_no_store_is_recognised(live_world):
    live_world.configure("recording", content_mode="pointer")
    with sdk_client(live_world.agent.credential, live_world.url) as client:
        converse(client, "conversation-1")
    assert findings(live_world) == ["pointer_without_store"]


@pytest.mark.parametrize(
    ("members", "code"),
    [({"mode": "pointer"}, "keeps_less"), ({"mode": "hash_only", "fidelity": "bronze"}, "spans_as_digests")],
)
def test_other_reasons_for_a_lower_mode(world, members, code):
    world.agent.send(turn(**members))
    assert findings(world) == [code]


def test_silence_is_explained(world):
    assert findings(world, world.new_source()) == ["no_live_key"]
    assert findings(world) == ["no_turns"]
    world.agent.send(turn())
    with later(days=8):
        assert findings(world) == ["gone_quiet"]
        assert checkup(world)["last_turn_day"]
    world.agent.send(turn(started_at=(timezone.now() + timedelta(hours=3)).isoformat()))
    world.configure("features", enabled=[])
    assert findings(world) == ["recording_off", "clock_ahead"]


def test_unused_and_expiring_keys_are_named(world):
    source = world.new_source(audience="human")
    idle = issue_key(source, actor=operator()).key
    expiring = issue_key(source, expires_at=timezone.now() + timedelta(days=20), actor=operator()).key
    assert findings(world, source) == []
    with later(days=8):
        found = [(finding["code"], finding["key_id"]) for finding in checkup(world, source)["findings"]]
    assert found == [("key_unused", idle.id), ("key_expiring", expiring.id)]


def test_queries_of_the_pages_do_not_grow(world):
    pages = world.pages()

    def queries():
        world.agent.send(*(turn(agent={"name": world.new_source().name}) for _ in range(3)))
        world.key("track")
        with CaptureQueriesContext(connection) as captured:
            for path in ("", f"{world.source.id}/"):
                assert pages.get(f"/s/acme-sandbox/sources/{path}").status_code == 200
        return len(captured)

    assert queries() == queries()


def test_a_dry_run_agrees_with_intake_and_writes_nothing(world, plain_sql):
    good, tampered = turn(result={"card": CARD}, flags=["error"], build={}), turn()
    tampered["blobs"]["b:2"]["content"] = "altered"
    batch = {"turns": [good, tampered, turn(kind="nonsense"), turn(latency_ms=float("nan")), good]}
    api, pages = world.api(), world.pages()
    api.get("/v1/roles")  # A token's first use is noted on its row.
    with CaptureQueriesContext(connection) as captured:
        results = api.post(f"/v1/sources/{world.source.id}/dry-run", batch).json()["results"]
        page = pages.post(
            f"/s/acme-sandbox/sources/{world.source.id}/dry-run/", {"record": json.dumps(batch)}
        )
    assert {query["sql"].lstrip("(").split()[0] for query in captured} == {"SELECT"}
    assert "as masking would leave it" in page.text

    assert CARD not in json.dumps(results[0]["masked"]["b:2"])
    assert results[0]["keeping_flags"] == ["error"]
    assert {blocker["value"] for blocker in results[0]["replay_blockers"]} == {"prompts", "model"}
    assert [result["duplicate"] for result in results] == [False, False, False, False, True]
    refused = [
        {name: result[name] for name in ("index", "code", "detail")}
        for result in results
        if not result["accepted"]
    ]
    assert refused == world.agent.post("/v1/turns", batch).json()["errors"]
    assert dry_run(world, good).json()["results"][0]["duplicate"] is True


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"null", b"\xff", b'{"turn_id": NaN}', b"[" * 100_000],
    ids=lambda body: repr(body[:12]),
)
def test_a_dry_run_of_something_else_says_what_is_wrong(world, body):
    [result] = dry_run(world, body).json()["results"]
    assert (result["accepted"], result["code"]) == (False, "invalid_input")


def test_a_dry_run_has_intakes_batch_limit(world):
    assert "1 to 50" in dry_run(world, {"turns": [{}] * 51}).json()["detail"]


def test_refusals_from_spans_and_the_spool_are_explained(world):
    count_refusals(world.source, ["conflict", "spooled_after_revocation", "spooled_and_erased"])
    shown = world.pages().get(f"/s/{world.space.slug}/sources/{world.source.id}/").context["refusals"]
    assert [bool(fix) for _refusal, fix in shown] == [True] * 3


@pytest.mark.parametrize("code", ["key_revoked", "key_expired"])
def test_a_dead_key_is_named_until_the_agent_has_a_working_one(world, code):
    issued = issue_key(world.source, expires_at=timezone.now() + timedelta(minutes=1), actor=operator())
    old, pages = Api(issued.secret), world.pages()
    old.send(turn())
    if code == "key_revoked":
        revoke_key(issued.key, reason="It leaked", actor=operator())
    with later(minutes=2):
        assert old.send(turn()).status_code == 401
        assert [(row["code"], row["key_id"]) for row in checkup(world)["findings"]] == [
            ("dead_key_in_use", issued.key.id)
        ]
        assert current_refusals(world) == [code]
        shown = pages.get(f"/s/acme-sandbox/sources/{world.source.id}/").text
        assert "Something still uses a key" in shown
        assert "Nothing from this source was refused" not in shown
        world.agent.get("/v1/sdk/profile")
        assert (findings(world), current_refusals(world)) == ([], [])


def test_a_dead_key_writes_once_a_minute_and_a_made_up_key_never(world, plain_sql):
    secret = world.agent.credential
    revoke_key(use_key(secret), reason="It leaked", actor=operator())
    world.agent.send(turn())
    with CaptureQueriesContext(connection) as captured:
        for credential in (secret, secret[:-1] + "-", "nia_sk_made_up"):
            assert Api(credential).send(turn()).status_code == 401
    assert [query["sql"].split()[0] for query in captured] == ["SELECT"] * 3
    with later(seconds=61):
        world.agent.send(turn())
    assert checkup(world)["refusals"][0]["count"] == 2


def test_a_refusal_is_past_once_a_turn_is_stored_or_a_week_has_gone_by(world):
    pages = world.pages()

    def is_marked_in_the_list():
        return pages.get("/s/acme-sandbox/sources/").context["rows"][0]["still_refused"]

    world.agent.send(turn())
    world.configure("features", enabled=[])
    for _try in range(2):
        world.agent.send(turn())
    world.configure("features", enabled=["turns"])
    world.key(source=world.new_source("Z")).send(turn())
    assert (current_refusals(world), is_marked_in_the_list()) == (["recording_off"], True)
    with later(days=20):
        assert current_refusals(world) == []
    world.agent.send(turn())
    assert (current_refusals(world), is_marked_in_the_list()) == ([], False)
    shown = pages.get(f"/s/acme-sandbox/sources/{world.source.id}/").text
    assert "Later requests were accepted" in shown
    assert "restart the agent" not in shown


def test_good_turns_do_not_hide_a_refusal_that_keeps_coming_back(world, time_machine):
    time_machine.move_to(timezone.now().replace(hour=12) + timedelta(days=1))
    for _round in range(2):
        world.agent.send(turn(turn_id=""))
        world.agent.send(turn())
    assert current_refusals(world) == ["invalid_input"]
    with later(minutes=61):
        assert current_refusals(world) == []


def test_a_rotated_key_and_a_wrong_clock_are_not_reported_once_mended(world):
    world.agent.send(turn(started_at=(timezone.now() + timedelta(hours=3)).isoformat()))
    replacement = rotate_key(use_key(world.agent.credential), actor=operator())
    assert findings(world) == ["clock_ahead", "key_expiring"]
    Api(replacement.secret).send(turn())
    assert findings(world) == []
    with later(minutes=2):
        world.agent.send(turn())
        assert findings(world) == ["key_expiring"]


def test_an_integrator_revokes_sandbox_keys_and_is_told_whom_to_ask_in_production(world):
    integrator, live = world.person("integration"), world.new_source(space=world.production)

    def revoke(source, scope):
        key = issue_key(source, scopes=[scope], actor=operator()).key
        path = f"/v1/sources/{source.id}/keys/{key.id}/revoke"
        return world.api(integrator, source.space).post(path, {"reason": "Unused"}).status_code

    assert [revoke(world.source, "track"), revoke(world.source, "admin"), revoke(live, "track")] == [
        200,
        403,
        403,
    ]
    with later(days=8):
        shown = world.pages(integrator).get(f"/s/acme/sources/{live.id}/").text
    assert "An admin or someone with the security role can revoke it." in shown
