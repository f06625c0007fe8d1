"""A sender puts something that changes on every turn into a pin or a name."""

from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection, transaction
from django.db.models import Sum
from django.test.utils import CaptureQueriesContext

from apps.audit.actors import operator
from apps.evidence.sealing import seal_all
from apps.measurement.settling import settle_all
from apps.privacy.sweep import sweep_all
from apps.replay import builds
from apps.replay.models import Stint, Switch
from apps.turns.models import Cohort, DailyTokens, DailyTotal, IndexEntry, Turn
from apps.turns.queries.checkup import check_up
from apps.turns.queries.search import TurnFilter, matching_turns, search_turns
from apps.turns.storage import variety
from apps.turns.storage.totals import TOKEN_COLUMNS, TURN_COLUMNS
from tests.replay.support import case_of, days_later
from tests.scores.support import given, totals
from tests.support.evidence import breaks_in, case_file, failures_of
from tests.support.privacy import Officer
from tests.support.records import PHONE, message, turn
from tests.support.tampering import guards_off

START = (datetime.now(UTC) - timedelta(days=1)).replace(hour=12, minute=0, second=0)
USUAL = {"model": "m1", "prompts": {"store": "v3"}}


def new_pin(number):
    return {"build": {"pins": USUAL | {"prompts": {"store": f"request-{number}"}}}}


def new_agent(number):
    return {"agent": {"name": f"request-{number}"}}


def new_model(number):
    call = {"call_id": "m", "kind": "model", "name": f"request-{number}", "tokens": {"in": 7, "out": 3}}
    return {"calls": [call], "blobs": {}}


def send(world, members, count, first=0, **shared):
    records = [
        turn(started_at=(START + timedelta(seconds=number)).isoformat(), **members(number), **shared)
        for number in range(first, first + count)
    ]
    for start in range(0, count, 50):
        assert world.agent.send(*records[start : start + 50]).json()["errors"] == []
    return records


def usual(_number):
    return {}


def sums():
    tokens = DailyTokens.objects.aggregate(*map(Sum, TOKEN_COLUMNS))
    return DailyTotal.objects.aggregate(*map(Sum, TURN_COLUMNS)) | tokens


def findings(world):
    return [finding.code for finding in check_up(world.source).findings if finding.code.endswith("_vary")]


def stored_names():
    return repr([list(model.objects.values()) for model in (Cohort, DailyTokens, Stint, Switch)])


@pytest.fixture(autouse=True)
def _no_sample(world):
    world.configure("recording", sample_rate=0)


@pytest.mark.parametrize(
    ("members", "count", "finding"),
    [(new_pin, 120, "builds_vary"), (new_agent, 210, "agents_vary"), (new_model, 210, "models_vary")],
)
def test_it_is_reported_and_gone_after_retention_and_every_sum_stays(world, members, count, finding):
    send(world, usual, 5)
    given(world.agent, send(world, members, count, first=5)[0], value=1)
    builds.follow_builds()
    before = sums()
    assert findings(world) == [finding]
    sweep_all(actor=operator())
    assert "request-50" in stored_names()

    with days_later(8):
        sweep_all(actor=operator())
        assert "request-" not in stored_names()
        assert Cohort.objects.count() <= 2
        assert totals(cohort__source=world.source) == (1, 0)
        assert sums() == before
        assert DailyTokens.objects.filter(model="m1", cohort__build__contains="v3").exists()
        assert world.pages().get("/s/acme-sandbox/overview/").context["report"].whole.replayable_share == 1


def test_kept_turn_is_replayed_and_verified_with_its_own_pins_until_it_expires_too(world):
    send(world, new_pin, 120)
    [kept] = send(world, new_pin, 1, first=120, flags=["error"], conversation_id="kept")
    builds.follow_builds()
    assert Stint.objects.count() == 100
    with days_later(8):
        seal_all()
        sweep_all(actor=operator())
        assert Turn.objects.count() == 1
        assert case_of(world, kept["turn_id"], kept["build"]["pins"]).status_code == 200
        assert case_of(world, kept["turn_id"], new_pin(3)["build"]["pins"]).status_code != 200
        assert breaks_in(world.space.id) == set()
    with days_later(32):
        sweep_all(actor=operator())
        assert "request-" not in stored_names()
        assert breaks_in(world.space.id) == set()


def test_day_within_the_limits_keeps_every_build(world):
    send(world, new_pin, 100)
    send(world, new_agent, 20, first=100)
    builds.follow_builds()
    settle_all()
    before = stored_names()
    assert findings(world) == []
    with days_later(8):
        sweep_all(actor=operator())
    assert not Turn.objects.exists()
    assert stored_names() == before


@pytest.mark.parametrize(
    "wanted", [TurnFilter(agent="support"), TurnFilter(blocker="none"), TurnFilter(blocker="missing_pin")]
)
def test_filter_that_matches_too_many_cohorts_to_list_finds_the_same_turns(world, monkeypatch, wanted):
    send(world, new_pin, 5)
    send(world, new_agent, 5, first=5, build={"pins": {}})
    listed = search_turns(world.space, wanted, limit=3)
    monkeypatch.setattr("apps.turns.storage.cohorts.MOST_COHORT_IDS", 2)
    assert search_turns(world.space, wanted, limit=3) == listed
    assert matching_turns(world.space, wanted).count() == 5


def test_request_leaves_a_backlog_of_the_change_log_to_the_job(world, monkeypatch):
    monkeypatch.setattr(builds, "MOST_FOR_A_REQUEST", 4)
    monkeypatch.setattr(builds, "BATCH_AGENTS", 2)
    send(world, new_agent, 5)
    with CaptureQueriesContext(connection) as queries:
        builds.catch_up()
    assert not any("replay_stint" in query["sql"] for query in queries)
    builds.follow_builds()
    assert Stint.objects.count() == 5


def test_overview_lists_the_busiest_agents_and_narrows_to_one_that_its_menu_has_no_room_for(
    world, monkeypatch
):
    monkeypatch.setattr("apps.console.overview.views.MOST_NAMES", 2)
    monkeypatch.setattr("apps.console.overview.report.MAX_ROWS", 2)
    send(world, new_agent, 4)
    send(world, usual, 3)
    pages = world.pages()
    rows = pages.get("/s/acme-sandbox/overview/?by=agent").context["rows"]
    assert [(row["label"], row["cells"][0]) for row in rows] == [
        ("support", "3"),
        ("request-0", "1"),
        ("All others", "3"),
    ]
    assert pages.get(rows[0]["url"]).context["report"].whole.turns == 3


@pytest.fixture
def _low_limits(monkeypatch):
    for name, most in (("MOST_BUILDS", 3), ("MOST_NAMES", 4), ("MOST_BUILDS_OF_A_SOURCE", 5)):
        monkeypatch.setattr(variety, name, most)


def everything_new(number):
    return new_agent(number) | {
        "build": {"pins": {"model": f"model-{number}", "prompts": {"store": str(number)}}}
    }


@pytest.mark.usefixtures("_low_limits")
@pytest.mark.parametrize("members", [new_pin, new_agent, everything_new])
def test_cohorts_stop_growing_and_every_turn_is_still_found_as_it_was_sent(world, members):
    records = send(world, usual, 1) + send(world, members, 10, first=1)
    cohorts = Cohort.objects.count()
    variety.stored_ids.clear()  # As in another process.
    records += send(world, members, 10, first=11)
    assert Cohort.objects.count() == cohorts <= 5
    assert (sums()["turns__sum"], len(findings(world))) == (21, 1)
    records += send(world, usual, 1, first=21, flags=["handoff"])
    assert Turn.objects.get(turn_id=records[-1]["turn_id"]).own_build == ""

    facts = {one["turn_id"]: (one["agent"]["name"], one["build"]["pins"]["model"]) for one in records}
    for agent, model in [*set(facts.values()), ("support", "model-20"), ("nobody", "m1")]:
        for wanted in ({"agent": agent}, {"model": model}, {"agent": agent, "model": model}):
            found = search_turns(world.space, TurnFilter(**wanted)).items
            assert {one.turn_id: (one.cohort.agent, one.cohort.model) for one in found} == {
                turn_id: own
                for turn_id, own in facts.items()
                if own == (wanted.get("agent", own[0]), wanted.get("model", own[1]))
            }
    assert [one.cohort.pins for one in Turn.objects.order_by("started_at")] == [
        one["build"]["pins"] for one in records
    ]
    last_hash = Turn.objects.get(turn_id=records[-2]["turn_id"]).cohort.build_hash
    same_build = [one for one in records if one["build"] == records[-2]["build"]]
    assert matching_turns(world.space, TurnFilter(build_hash=last_hash)).count() == len(same_build)
    with days_later(1):
        send(world, members, 1, first=30)
    assert Turn.objects.latest("id").own_build == ""


@pytest.mark.usefixtures("_low_limits")
def test_turn_in_a_summary_is_exported_and_sealed_as_itself_and_altering_it_shows(world):
    send(world, everything_new, 8)
    send(world, everything_new, 1, first=8, flags=["error"])
    assert (
        world.agent.post(
            "/v1/turns/promote", {"conversation_id": "conversation-1", "reason": "review"}
        ).status_code
        < 300
    )
    listed = world.agent.get(f"/v1/turns/index/{IndexEntry.objects.first().day}").json()["items"]
    assert len({one["agent"] for one in listed}) == len({one["build_hash"] for one in listed}) == 9
    pages = world.pages()
    exported = b"".join(
        pages.post("/s/acme-sandbox/turns/-/export/", {"format": "csv"}).streaming_content
    ).decode()
    assert all(one["agent"] in exported and one["build_hash"] in exported for one in listed)
    with days_later(2):
        seal_all()
        assert (breaks_in(world.space.id), failures_of(case_file(world))) == (set(), [])
        for model, column in [(Turn, "own_agent"), (Turn, "own_build"), (IndexEntry, "own_agent")]:
            with guards_off(), transaction.atomic():
                model.objects.filter(own_agent="request-8").update(**{column: ""})
                assert breaks_in(world.space.id)
                transaction.set_rollback(True)


@pytest.mark.usefixtures("_low_limits")
def test_erasure_reaches_a_name_that_only_the_turns_row_has(world):
    world.agent.send_events(message(conversation_id="theirs"))
    send(world, new_agent, 5)
    world.agent.send(turn(agent={"name": f"for {PHONE}"}, build={"pins": {"prompts": {"customer": PHONE}}}))
    assert PHONE in Turn.objects.latest("id").own_build
    assert Officer(world).forget(handle={"type": "phone_e164", "value": PHONE})["status"] == "completed"
    assert (Turn.objects.count(), sums()["turns__sum"]) == (6, 6)
    assert PHONE not in repr(list(Turn.objects.values())) + stored_names()


def test_known_cohort_costs_intake_no_query(world):
    send(world, usual, 1)
    with CaptureQueriesContext(connection) as queries:
        send(world, usual, 1)
    assert not any('FROM "turns_cohort"' in query["sql"] for query in queries)
