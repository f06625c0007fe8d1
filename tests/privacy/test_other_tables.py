"""An erased handle outside turns and messages: in scenarios, runs, what staff typed, cohorts and totals."""

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.models import Sum

from apps.audit.actors import operator
from apps.complaints.referrals import refer
from apps.conversations.selectors import conversation_key
from apps.privacy.models import RetiredCohort
from apps.privacy.sweep import sweep_all
from apps.replay.builds import follow_builds
from apps.replay.models import Scenario
from apps.turns.models import Cohort, DailyTokens, DailyTotal, Promotion
from apps.turns.storage.keeping import promote
from tests.otel.spans import agent, chat, export, tool
from tests.otel.stored import record
from tests.replay.support import PINS, report, scenario_of
from tests.support.canaries import Everything
from tests.support.privacy import EMAIL, Officer, after
from tests.support.records import message, turn

ADDRESS = EMAIL["value"]


@pytest.fixture
def columns_with_address(monkeypatch):
    everything = Everything(monkeypatch)
    return lambda: everything.columns_with(lambda text: ADDRESS in text)


def test_handle_leaves_a_scenario_and_its_runs(columns_with_address, world, officer):
    quoting = {"id": "no-address", "kind": "lexicon", "args": {"must_not_include": [ADDRESS]}}
    scenario = scenario_of(world, name=f"Complaint of {ADDRESS}", assertions=[quoting])
    pins = PINS | {"assembler": f"for {ADDRESS}"}
    assert report(world, scenario, "f", pins, detail=f"Said {ADDRESS}").status_code == 201
    assert columns_with_address() >= {"replay.Run.build_json", "replay.RunNote.payload"}

    officer.forget(handle=EMAIL)
    assert columns_with_address() == set()
    served = world.agent.get(f"/v1/scenarios/{scenario['scenario_id']}").json()
    assert served["name"] == "Complaint of [erased]"
    assert served["assertions"][0]["args"] == {"must_not_include": ["[erased]"]}
    assert report(world, scenario).status_code == 201


def test_handle_leaves_what_staff_typed_once_no_hold_keeps_it(columns_with_address, world, officer):
    for name in ("free", "held"):
        world.agent.send(turn(conversation_id=name))
        key, text = conversation_key(world.space, name), f"Ask {ADDRESS}"
        promote(world.space, conversation_key=key, reason="complaint", note=text, actor=operator())
        refer(world.space, key, "erasure", reason=text, ticket=ADDRESS, actor=operator())
    hold_id = officer.hold(f"Sued by {ADDRESS}", conversation_id="held")

    erasure = officer.api.post("/v1/forget", {"target": "handle", "handle": EMAIL, "reason": ADDRESS}).json()
    assert officer.follow(erasure)["retained"]["mentions"] > 0
    assert {promotion.note for promotion in Promotion.objects.all()} == {"Ask [erased]", f"Ask {ADDRESS}"}

    officer.release(hold_id)
    assert officer.follow(erasure)["retained"] == {}
    assert columns_with_address() == set()


def test_damaged_row_does_not_stop_the_others_losing_the_handle(world, officer):
    for _ in range(2):
        scenario_of(world, name=f"Complaint of {ADDRESS}")
    damaged, healthy = Scenario.objects.order_by("created_at").values_list("id", flat=True)
    with connection.cursor() as cursor:
        cursor.execute("UPDATE replay_scenario SET name = %s WHERE id = %s", [b"x" * 40, damaged.hex])
    assert officer.forget(handle=EMAIL)["status"] == "completed"
    assert Scenario.objects.get(id=healthy).name == "Complaint of [erased]"


def named_after_the_customer(**members):
    sent = turn(agent={"name": f"helper of {ADDRESS}"}, build={"pins": {"assembler": ADDRESS}}, **members)
    sent["calls"][0]["name"] = f"tuned for {ADDRESS}"
    return sent


def test_cohort_that_names_the_person_goes_and_its_totals_stay(columns_with_address, world, officer):
    world.agent.send(named_after_the_customer(flags=["error"]), named_after_the_customer())
    world.agent.send(named_after_the_customer(conversation_id="other"))
    world.agent.send_events(message(handles=[EMAIL]))
    follow_builds()
    assert "replay.Stint.agent" in columns_with_address()

    officer.forget(handle=EMAIL)
    assert columns_with_address() == set()
    assert set(Cohort.objects.values_list("agent", flat=True)) == {"helper of [erased]"}
    assert DailyTotal.objects.aggregate(all=Sum("turns")) == {"all": 3}
    assert list(DailyTokens.objects.values_list("model").annotate(Sum("calls"))) == [
        ("tuned for [erased]", 3)
    ]


def test_held_turn_keeps_its_cohort_until_the_release(columns_with_address, world, officer):
    world.agent.send(held := named_after_the_customer())
    hold_id = officer.hold(conversation_id="conversation-1")
    erasure = officer.forget(handle=EMAIL)
    assert ADDRESS in world.agent.get(f"/v1/turns/{held['turn_id']}").text

    officer.release(hold_id)
    officer.follow(erasure)
    assert columns_with_address() == set()
    assert list(DailyTokens.objects.values_list("model", "calls")) == [("tuned for [erased]", 1)]


def test_sealed_agent_name_verifies_until_its_turn_expires(columns_with_address, live_world):
    live_world.agent.send(named_after_the_customer(flags=["error"]))
    with after(days=2):
        call_command("seal")
        Officer(live_world).forget(handle=EMAIL)
        call_command("verify")
    assert columns_with_address() == {"turns.Cohort.agent"}
    with after(days=40):
        sweep_all(actor=operator())
        call_command("verify")
    assert (columns_with_address(), RetiredCohort.objects.count()) == (set(), 0)


def test_late_span_does_not_bring_back_a_name_that_was_erased(columns_with_address, world, officer):
    export(world.agent, agent(extra={"gen_ai.agent.name": f"helper of {ADDRESS}"}), chat())
    officer.forget(handle=EMAIL)
    export(world.agent, tool())
    assert (record(world)["agent"]["name"], len(record(world)["calls"])) == ("helper of [erased]", 2)
    assert columns_with_address() == set()
