import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.privacy.tasks import erase
from apps.replay.assertions import KINDS
from apps.replay.models import Judgement, Revision, Scenario
from apps.turns.models import Turn
from tests.replay.support import CALLED, PINS, report, scenario_of
from tests.support.records import turn

LIST = "/s/acme-sandbox/scenarios/"


@pytest.fixture
def pages(world):
    return world.pages(world.person("integration"))


def url_of(scenario):
    return f"{LIST}{scenario['scenario_id']}/"


def test_new_scenario_warns_of_a_turn_that_cannot_replay_and_leaves_it_unticked(world, pages):
    good, blocked = turn(), turn(mode="hash_only")
    world.agent.send(good, blocked)
    url = f"{LIST}new/?conversation={Turn.objects.first().conversation_id}"
    response = pages.get(url)
    assert "One turn cannot be replayed" in response.text
    assert response.context["form"]["turn_ids"].value() == [good["turn_id"]]
    assert "Choose at least one turn" in pages.post(url, {"name": "x"}).text

    made = pages.post(
        url, {"name": "<b>x</b>", "description": "twice", "turn_ids": [good["turn_id"]]}, follow=True
    )
    assert "&lt;b&gt;x&lt;/b&gt;" in made.text
    assert "report.effect_once" in made.text
    statuses = [
        pages.get(f"{LIST}new/?{query}").status_code for query in ("turn=gone", "turn=%00", "conversation=x")
    ]
    assert statuses == [404, 422, 422]


def test_every_kind_of_assertion_can_be_added_in_a_form(world, pages):
    url = url_of(scenario_of(world))
    typed = {
        "tool": "Find",
        "must_include": "sorry\r\n\r\nrefund",
        "max_tokens": 0,
        "ref": "a:b:c",
        "k": 3,
        "tools": "x",
        "lang": "en",
    }
    for version, kind in enumerate(KINDS, 1):
        assert pages.post(f"{url}new-assertion/?kind={kind}", typed | {"version": version}).status_code == 302
    added = {one.id: one.args for one in Scenario.objects.get().assertions[2:]}
    assert added["lexicon"] == {"must_include": ["sorry", "refund"]}
    assert (added["budget"], added["handoff_when"]) == ({"max_tokens": 0}, {"expected": False})
    assert added["tool_called.find"] == {"tool": "Find"}
    assert "sorry\nrefund" in pages.get(f"{url}assertions/lexicon/").text
    assert "Does not hand off" in pages.get(url).text


def test_assertion_is_edited_and_removed_unless_the_scenario_moved_on(world, pages):
    url = url_of(scenario_of(world))
    assert "at least one limit" in pages.post(f"{url}assertions/t1.budget/", {"version": 1}).text
    pages.post(f"{url}assertions/t1.budget/", {"version": 1, "max_tool_calls": 9})
    assert (
        "Someone changed"
        in pages.post(f"{url}assertions/t1.budget/", {"version": 1, "max_tool_calls": 3}).text
    )
    pages.post(f"{url}assertions/{CALLED}/remove/", {"version": 2})
    [left] = Scenario.objects.get().assertions
    assert (left.args, left.suggested) == ({"max_tool_calls": 9}, False)


def test_scenario_is_renamed_and_retired(world, pages):
    url = url_of(scenario_of(world))
    pages.post(url, {"name": "Late parcel"})
    pages.post(f"{url}status/", {"status": "retired"})
    assert "Late parcel" not in pages.get(LIST).text
    assert "Late parcel" in pages.get(LIST, {"status": "retired"}).text


def test_regression_shows_what_changed_since_the_last_good_run(world, pages):
    scenario = scenario_of(world)
    world.configure("recording", scenario_days=100)
    report(world, scenario)
    world.agent.send(turn(build={"pins": PINS | {"model": "m2"}}), turn())
    world.configure("recording", kept_days=60)
    world.configure("recording", kept_days=30)
    run = report(world, scenario, "fffff", PINS | {"prompts": {"store": "v4"}}, vary=["prompts"]).json()

    suspects = pages.get(f"{url_of(scenario)}runs/{run['run_id']}/").context["suspects"]
    assert [(change.name, change.before, change.after) for _label, change in suspects.pins] == [
        ("store", "v3", "v4")
    ]
    assert [(entry.after, entry.rollback) for entry in suspects.timeline] == [
        *(("30 days", True), ("60 days", False), ("m1", True), ("m2", False))
    ]


def test_query_counts_do_not_grow_with_rows(world, pages):
    def counts(size):
        scenarios = [scenario_of(world, *(turn() for _ in range(size))) for _ in range(size)]
        world.agent.send(*(turn(build={"pins": {"model": f"m{size}-{number}"}}) for number in range(size)))
        runs = [report(world, scenarios[0], "ppf", detail="no").json() for _ in range(size)]
        scenario, found = url_of(scenarios[0]), []
        for url in (LIST, f"{LIST}changes/", scenario, f"{scenario}runs/{runs[-1]['run_id']}/"):
            assert pages.get(url).status_code == 200
            with CaptureQueriesContext(connection) as captured:
                pages.get(url)
            found.append(len(captured))
        return found

    assert counts(2) == counts(5)


def test_old_run_shows_what_it_checked_until_that_turn_is_erased(world, pages):
    record = turn()
    phrase = {
        "id": "says",
        "kind": "lexicon",
        "args": {"must_include": ["old words"]},
        "turn_id": record["turn_id"],
    }
    scenario = scenario_of(world, record, turn(conversation_id="other"), assertions=[phrase])
    run = f"{url_of(scenario)}runs/{report(world, scenario, 'ppppp ppppp').json()['run_id']}/"
    edited = {"version": 1, "must_include": "new words", "turn_id": record["turn_id"]}
    assert pages.post(f"{url_of(scenario)}assertions/says/", edited).status_code == 302

    shown = pages.get(run).text
    assert ("old words" in shown, "new words" in shown) == (True, False)
    rows = pages.get(url_of(scenario)).context["assertions"]
    assert [(row.is_current, bool(row.cells[0])) for row in rows] == [(True, False), (False, True)]

    world.api().post("/v1/forget", {"target": "conversation", "conversation_id": "conversation-1"})
    erase()
    assert "old words" not in pages.get(run).text
    assert "old words" not in Revision.objects.get().stored_assertions


def test_run_says_what_it_did_not_show(world, pages):
    world.configure("recording", normalizers={"find_order": ["/request_id"]})
    scenario = scenario_of(world, turn(), turn())
    run = report(world, scenario, "ppppp xxxxx", divergent_calls=1).json()
    shown = pages.get(f"{url_of(scenario)}runs/{run['run_id']}/").text
    for sentence in (
        "Turn 2 never completed",
        "every call did: find_order",
        "ignores the normalizer of find_order",
    ):
        assert sentence in shown


def test_turns_that_cannot_be_played_can_be_taken_out(world, pages):
    scenario = scenario_of(world, turn(), turn(mode="hash_only"))
    assert "No run can pass" in pages.get(url_of(scenario)).text
    assert "No run can pass" not in pages.post(f"{url_of(scenario)}trim/", {"version": 1}, follow=True).text

    path = f"/v1/scenarios/{scenario['scenario_id']}"
    trimmed = world.agent.get(path).json()
    assert [one["id"] for one in trimmed["assertions"]] == [CALLED, "t1.budget"]
    assert report(world, trimmed).json()["verdict"] == "pass"
    for turn_ids in ([], scenario["turn_ids"]):
        assert world.agent.request("PATCH", path, {"turn_ids": turn_ids}).status_code == 422


def test_run_without_turn_statistics_or_its_old_assertions_still_opens(world, pages):
    """Version 0.2.0 stored neither."""
    scenario = scenario_of(world)
    report(world, scenario)
    run_id = report(world, scenario, "pppff", divergent_calls=1).json()["run_id"]
    world.agent.request("PATCH", f"/v1/scenarios/{scenario['scenario_id']}", {"name": "Renamed"})
    Judgement.objects.update(turns=[], is_baseline=False)
    assert Revision.objects.all().delete()[0] == 1

    assert pages.get(url_of(scenario)).status_code == 200
    assert "No longer on record" in pages.get(f"{url_of(scenario)}runs/{run_id}/").text
    assert world.agent.get(f"/v1/scenario-runs/{run_id}").json()["verdict"] == "flaky"
    assert report(world, scenario, "fffff").json()["verdict"] == "regression"
