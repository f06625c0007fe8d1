import re
from datetime import UTC, datetime, timedelta
from unittest import mock

from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st
from niadra.models.admin import ContextUseReport
from niadra.models.context import ContextResponse

from apps.approvals.models import Diff
from apps.console.overview import figures
from apps.console.overview.charts import round_top
from apps.replay.builds import follow_builds
from apps.spaces import documents
from tests.support.records import turn

OVERVIEW = "/s/acme-sandbox/overview/"
# A test turn has 100 fresh, 900 cached and 50 output tokens.
PRICES = {"m1": {"input": 10, "cached": 1, "output": 20}}
TURN_USD = 0.0029


def days_ago(days, prompt="v3", **members):
    started_at = (datetime.now(UTC) - timedelta(days=days)).isoformat()
    return turn(
        started_at=started_at, build={"pins": {"model": "m1", "prompts": {"store": prompt}}}, **members
    )


def costs(api, **query):
    return {row["agent"]: row for row in api.get("/v1/context-use", **query).json()["cost"]}


def budget(world, **body):
    answer = world.agent.post("/v1/context", {"include": ["budget"], **body}).json()
    ContextResponse.model_validate(answer)
    return answer["budget"]


def test_cost_list_counts_a_retried_turn_once_against_the_baseline(world):
    world.configure("measurement", prices=PRICES, memory_off_cost_per_turn_usd=0.004)
    records = [turn(), turn(), turn(agent={"name": "billing"}, cost={"usd": 0.5}), days_ago(31)]
    world.agent.send(*records)
    world.agent.send(*records)
    ContextUseReport.model_validate(world.api().get("/v1/context-use", group_by="source_id").json())
    found = costs(world.api())
    expected = {
        "turns": 2,
        "cost_per_turn_usd": TURN_USD,
        "difference_usd": -0.0011,
        "cost_is_estimate": True,
    }
    assert (
        found["support"].items()
        >= (expected | {"tokens_in_per_turn": 1000, "tool_calls_per_turn": 1}).items()
    )
    assert (found["billing"]["cost_per_turn_usd"], found["billing"]["cost_is_estimate"]) == (0.5, False)
    assert costs(world.api(), since="2020-01-01")["support"]["turns"] == 3
    assert world.api().get("/v1/context-use", since="2030-01-02", until="2030-01-01").status_code == 422
    assert world.api().get("/v1/context-use", until="0001-01-01").status_code == 200


def test_a_missing_number_is_unknown_and_never_zero(world):
    world.agent.send(turn(), turn(agent={"name": "silent"}, calls=[], blobs={}, latency_ms=None))
    found = costs(world.api())
    assert (found["support"]["cost_per_turn_usd"], found["support"]["unpriced_models"]) == (None, ["m1"])
    assert (found["silent"]["cost_per_turn_usd"], found["silent"]["tokens_in_per_turn"]) == (None, None)
    [row] = world.pages().get(OVERVIEW, {"agent": "silent"}).context["rows"]
    assert row["cells"] == ["1", "0%", "100%", *["unknown"] * 5]


def test_cost_that_leaves_calls_out_is_shown_as_a_floor(world):
    world.configure("measurement", prices=PRICES)
    other = {"call_id": "m", "kind": "model", "name": "m9", "tokens": {"in": 5, "out": 5}}
    world.agent.send(turn(), turn(calls=[other], blobs={}))
    page = world.pages().get(OVERVIEW).text
    assert "≥ $0.0029" in page
    assert "1 model has no price" in page


def test_an_agent_that_records_no_model_call_is_not_taken_for_free(world):
    world.configure("measurement", prices=PRICES, memory_off_cost_per_turn_usd=TURN_USD)
    world.agent.send(turn(), turn(agent={"name": "silent"}, calls=[], blobs={}))
    world.agent.send(turn(agent={"name": "billing"}, calls=[], blobs={}, cost={"usd": 0.0029}))
    pages = world.pages()
    assert pages.get(OVERVIEW).context["rows"][0]["cells"][-3:] == ["≥ $0.0058", "≥ $0.0019", "≥ -33%"]
    by_agent = pages.get(OVERVIEW, {"by": "agent"}).context["rows"]
    each_turn = {row["label"]: row["cells"][-2] for row in by_agent}
    assert each_turn == {"support": "$0.0029", "billing": "$0.0029", "silent": "unknown"}


def test_vendor_sees_only_its_own_sources(world):
    own = world.new_source("Voice agent", vendor="Vendor B")
    world.key("track", source=own).send(turn(agent={"name": "voice"}))
    world.agent.send(*(days_ago(days, f"v{days}", agent={"name": "secret-agent"}) for days in (1, 2)))
    vendor = world.person("vendor", space=world.space, sources=[own])
    assert list(costs(world.api(vendor))) == ["voice"]
    assert world.api(vendor).get("/v1/context-use", source_id=world.source.id).status_code == 404
    pages = world.pages(vendor)
    page = pages.get(OVERVIEW, {"by": "agent"})
    assert page.context["report"].whole.turns == 1
    assert "secret-agent" not in page.text and "WhatsApp agent" not in page.text
    assert pages.get(OVERVIEW, {"source": world.source.id}).status_code == 404


def test_overview_groups_and_follows_the_pins_in_force(world):
    voice = world.key("track", source=world.new_source("Voice", vendor="<b>B</b>", channel="voice"))
    voice.send(turn(flags=["error"], latency_ms=40_000), turn(mode="hash_only"))
    world.agent.send(turn(), turn(build={"pins": {"model": "m1"}}), turn())
    pages = world.pages()
    page = pages.get(OVERVIEW, {"by": "vendor"})
    assert {row["label"]: row["cells"][:5] for row in page.context["rows"]} == {
        "Not set": ["3", "0%", "66.7%", "900 ms", "≤ 1.0 s"],
        "<b>B</b>": ["2", "50%", "50%", "20.4 s", "> 32.0 s"],
    }
    assert "<b>B" not in page.text
    world.configure("recording", required_pins=["model"])
    assert pages.get(OVERVIEW).context["report"].whole.replayable_share == 0.8
    assert pages.get(OVERVIEW + "days/", {"channel": "voice"}).context["rows"][0]["cells"][0] == "2"


def test_build_changes_include_a_rollback(world):
    for days, prompt in ((9, "v1"), (6, "v1"), (6, "v2"), (5, "v2"), (3, "v1"), (1, "v1")):
        world.agent.send(days_ago(days, prompt))
    follow_builds()
    pages = world.pages()
    overview = pages.get(OVERVIEW, {"period": "7d"})
    listed = pages.get(re.search(r'hx-get="([^"]+)"', overview.text)[1]).context["changes"]
    report, changes = overview.context["report"], [(row["pins"][0].after, row["rollback"]) for row in listed]
    assert changes == [("v1", True), ("v2", False)]
    assert report.panels()[0].chart.marks == "M0.5 0V100M3.5 0V100"


def test_overview_queries_do_not_grow(world):
    pages, counts = world.pages(), []
    for size in (2, 40):
        world.agent.send(*(days_ago(n % 20, f"v{n}", agent={"name": f"a{n // 2}"}) for n in range(size)))
        follow_builds()
        with CaptureQueriesContext(connection) as queries:
            assert pages.get(OVERVIEW, {"by": "agent"}).status_code == 200
        counts.append(len(queries))
        assert not any('"turns_turn"' in query["sql"] for query in queries)
    assert counts[0] == counts[1]


def test_prices_form_lists_unpriced_models_and_proposes_a_diff(world):
    world.agent.send(turn())
    pages = world.pages(world.person("analysis"))
    assert pages.get(OVERVIEW + "prices/").context["rows"].initial == [{"model": "m1"}]
    typed = {"form-TOTAL_FORMS": 3, "form-INITIAL_FORMS": 1, "form-0-model": "m1", "form-0-input": "2.5"}
    typed |= {"reason": "New contract", "base_version": 0}
    assert "Needed for a price" in pages.post(OVERVIEW + "prices/", typed).text
    typed |= {"form-0-output": "0"}
    twice = {"form-1-model": "m1", "form-1-input": "1", "form-1-output": "1"}
    assert "listed twice" in pages.post(OVERVIEW + "prices/", typed | twice).text
    response = pages.post(OVERVIEW + "prices/", typed)
    diff = Diff.objects.get(type="measurement")
    assert response.url.endswith(f"/{diff.id}/")
    assert diff.document["prices"] == {"m1": {"input": 2.5, "output": 0, "cached": None, "cache_write": None}}


def test_budget_counts_the_calling_source(world):
    world.configure("measurement", prices=PRICES)
    world.agent.send(
        turn(task_id="t1"), turn(cost={"usd": 0.01}), turn(conversation_id="other", task_id="t1")
    )
    world.agent.send(turn(calls=[], blobs={}))
    world.key("track", source=world.new_source()).send(turn())
    found = budget(world, conversation_id="conversation-1", task_id="t1")
    assert found["conversation"] == {
        **{"turns": 3, "model_calls": 2, "tool_calls": 2, "cost_usd": 0.0129, "unpriced_turns": 1},
        **{"tokens_in": 2000, "tokens_cached": 1800, "tokens_out": 100},
    }
    assert (found["case"]["turns"], found["other_agents_turns"], found["counted"]) == (2, 1, True)
    assert budget(world, conversation_id="new")["conversation"]["turns"] == 0
    assert "budget" not in world.agent.post("/v1/context", {}).json()


def test_budget_says_when_it_could_not_count(world):
    with mock.patch("apps.measurement.budget.live_turns", side_effect=OperationalError):
        assert budget(world, conversation_id="c")["counted"] is False
    world.configure("features", enabled=[])
    assert budget(world, conversation_id="c")["counted"] is False


@given(st.floats(1e-6, 1e15))
def test_a_chart_fits_its_highest_value_and_uses_half_its_height(highest):
    assert 0.999 <= round_top(highest) / highest <= 2.001


def test_rounding_never_hides_the_few():
    assert [figures.percent(share) for share in (0, 0.00001, 0.99999, 1)] == ["0%", "<0.1%", "99.9%", "100%"]
    assert figures.dollars(0.00001) == "<$0.0001"


def test_a_list_of_turns_reads_the_prices_once(world):
    world.configure("measurement", prices=PRICES)
    world.agent.send(turn(), turn(), turn())
    pages = world.pages()
    with mock.patch.object(documents, "parse", wraps=documents.parse) as parse:
        assert pages.get("/s/acme-sandbox/turns/").text.count("≈ $0.0029") == 3
    assert [call.args[0] for call in parse.call_args_list].count("measurement") == 1


def test_a_day_of_only_errors_reaches_the_top_of_its_chart(world):
    world.agent.send(turn(flags=["error"]))
    chart = world.pages().get(OVERVIEW).context["report"].panels()[1].chart
    assert (chart.ticks, chart.dots) == (["100%", "50%", "0%"], "M29.5 0.00h0")


def test_a_saving_that_leaves_calls_out_is_marked(world):
    world.configure("measurement", prices=PRICES, memory_off_cost_per_turn_usd=TURN_USD)
    world.agent.send(turn(), turn(calls=[{"call_id": "m", "kind": "model"}], blobs={}))
    assert world.pages().get(OVERVIEW).context["rows"][0]["cells"][-1] == "≥ -50%"
