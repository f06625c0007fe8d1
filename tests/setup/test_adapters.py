"""Runs the programs that Get started shows for the SDK's adapters, against a stand-in model."""

import asyncio
import inspect
import re
import sys
from contextlib import contextmanager

import pytest
from django.utils import timezone
from niadra import current_session, email
from niadra.turns.capture import current_turn

from apps.conversations.models import Message
from apps.conversations.selectors import conversation_key, open_message
from apps.measurement.periods import Period
from apps.measurement.totals import Scope
from apps.replay.builds import follow_builds
from apps.replay.models import Stint
from apps.turns.models import Turn
from apps.turns.queries.checkup import check_up
from tests.otel.producers import capture, shop, standin
from tests.setup.support import shown_program, stand_in_model

ADAPTERS = ["langgraph", "langchain", "openai_agents"]
pytestmark = pytest.mark.one_database


class Program:
    def __init__(self, world, framework, monkeypatch):
        self.pages, self.monkeypatch = world.pages(), monkeypatch
        self.code = compile(shown_program(world, self.pages, framework), "first_turn.py", "exec")

    def run(self, *arguments):
        self.monkeypatch.setattr(sys, "argv", ["first_turn.py", *arguments])
        names = {"__name__": "__main__"}
        try:
            exec(self.code, names)
        finally:
            names["niadra"].close(60)
        return names

    @contextmanager
    def conversation(self, *tools):
        """Imports the program, gives it more tools, and yields its names and a conversation."""
        names = {"__name__": "first_turn"}
        exec(self.code, names)
        names["TOOLS"] += tools
        with names["niadra"] as client:
            with client.conversation("c-1", subject=email(shop.CUSTOMER), agent_id="support") as chat:
                yield names, chat
            assert client.flush(60)


@pytest.fixture
def program(live_world, framework, monkeypatch):
    with stand_in_model() as model:
        for name, value in capture.variables(model.url).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("NIADRA_API_KEY", live_world.agent.credential)
        yield Program(live_world, framework, monkeypatch)


def finished(result):
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def hold_the_conversation(ask):
    history = []
    for question, (_tools, answer) in shop.SCRIPT.items():
        history.append({"role": "user", "content": question})
        assert finished(ask(list(history))) == answer
        history.append({"role": "assistant", "content": answer})


def said():
    events = map(open_message, Message.objects.filter(kind="message").order_by("occurred_at"))
    return [(event.speaker.role, event.text) for event in events]


SAID = [
    line
    for asked, (_tools, answer) in shop.SCRIPT.items()
    for line in (("customer", asked), ("ai_agent", answer))
]


def ask_billing(question: str) -> str:
    """Ask the billing agent."""
    # An adapter would take a sub-agent's prompt for the customer's words, so its turn is recorded by hand.
    if current_turn():
        with current_session().turn(agent="billing") as turn:
            turn.model_call(shop.MODEL, tokens_in=100, tokens_cached=40, tokens_out=20)
    return shop.BILLING_ANSWER


SHOP_TOOLS = shop.search_policy, shop.issue_refund, ask_billing


def report_tool_errors(names):
    """LangChain ends the run when a tool raises, unless a middleware hands the error to the model."""
    if create_agent := names.get("create_agent"):
        from langchain.agents.middleware import ToolRetryMiddleware

        def with_reports(*arguments, middleware=(), **options):
            return create_agent(
                *arguments, middleware=[ToolRetryMiddleware(max_retries=0), *middleware], **options
            )

        names["create_agent"] = with_reports


@pytest.mark.parametrize("framework", ADAPTERS)
def test_program_records_a_turn_with_its_claim_and_replays_it(live_world, program, capsys):
    program.run()
    outer, inner = Turn.objects.order_by("started_at")
    assert (outer.parent_turn_id, inner.parent_turn_id) == ("", outer.turn_id)
    record = live_world.agent.get(f"/v1/turns/{inner.turn_id}").json()["record"]
    assert [(claim["category"], claim["verdict"]) for claim in record["claims"]] == [("delivery", "matched")]

    scenario = live_world.agent.post("/v1/scenarios", {"name": "First", "turn_ids": [outer.turn_id]}).json()
    assert {"tool_called", "claims_match_state"} <= {one["kind"] for one in scenario["assertions"]}
    with pytest.raises(SystemExit) as ended:
        program.run(scenario["scenario_id"])
    assert (ended.value.code, capsys.readouterr().out.split()[-1]) == (0, "pass")

    # A model that says "delivered" without looking the order up.
    program.monkeypatch.setattr(standin, "next_step", lambda history: (None, "It was delivered."))
    with pytest.raises(SystemExit) as ended:
        program.run(scenario["scenario_id"])
    assert (ended.value.code, capsys.readouterr().out.split()[-1]) == (1, "regression")
    assert (Turn.objects.count(), len(said())) == (2, 2)


@pytest.mark.parametrize("framework", ADAPTERS)
def test_conversation_is_four_replayable_turns_everywhere(live_world, program, framework):
    # Like the clients of Gemini and Ollama, this model gives every tool call the same id.
    next_step = standin.next_step

    def with_one_id(history):
        tool, answer = next_step(history)
        return tool and ("call_0", *tool[1:]), answer

    if framework == "langgraph":
        program.monkeypatch.setattr(standin, "next_step", with_one_id)
    with program.conversation(*SHOP_TOOLS) as (names, chat):
        report_tool_errors(names)
        hold_the_conversation(lambda messages: names["answer"](chat, messages))
    space, today = live_world.space, timezone.now().date()
    assert said() == SAID

    totals = Scope(space, [live_world.source.id]).totals(Period.of_utc_days(today, today))[()]
    calls = [totals.counts[name] for name in ("model_calls", "tool_calls", "failed_calls")]
    assert (totals.turns, calls, totals.tokens_in, totals.tokens_cached) == (4, [9, 4, 1], 900, 360)
    assert (totals.error_share, totals.replayable_share, totals.cost_is_partial) == (0.25, 1, False)
    checkup = check_up(live_world.source)
    assert (checkup.turns, checkup.sub_turns, checkup.replayable_turns) == (4, 5, 4)
    assert (checkup.blocked, checkup.refusals) == ([], [])
    follow_builds()
    assert Stint.objects.count() == 1

    def text_of(path, **query):
        page = program.pages.get(f"/s/{space.slug}/{path}", query).text
        assert "no prompts pin" not in page and "requires that pin" not in page
        return re.sub(r"\s+", " ", re.sub(r"<[^>]*>", " ", page))

    conversation = text_of(f"conversations/{conversation_key(space, 'c-1')}/")
    assert "Turns 4 Sub-turns 5 Messages 8" in conversation and "≥" not in conversation
    assert text_of("turns/").count("in outer turn") == 5
    assert text_of("turns/", level="top").partition(" What happened ")[2].count(" replayable ") == 4
    assert "No turns match" in text_of("turns/", blocker="any")

    failed = Turn.objects.get(cohort__flag_set__contains=",error,")
    outer = text_of(f"turns/{failed.parent_turn_id}/")
    for words in (
        "A sub-turn had an error",
        "Calls with them: 5",
        "This turn can be replayed",
        SAID[2][1],
        SAID[3][1],
    ):
        assert words in outer
    assert "Make the scenario from that turn" in text_of(f"turns/{failed.turn_id}/")
    view = live_world.agent.get(f"/v1/turns/{failed.turn_id}").json()
    tools = [call for call in view["record"]["calls"] if call["kind"] == "tool"]
    assert [(call["name"], call["status"]) for call in tools] == [
        ("search_policy", "ok"),
        ("issue_refund", "error"),
    ]
    assert view["replay_blockers"] == []
    if framework == "langgraph":
        assert [call["call_id"] for call in tools] == ["call_0", "call_0~2"]


@pytest.mark.parametrize("framework", ADAPTERS)
def test_run_that_raises_keeps_its_calls(program, framework):
    next_step = standin.next_step

    def then_an_unknown_tool(history):
        tool, answer = next_step(history)
        return tool or ("call_9", "no_such_tool", {}), answer

    # The OpenAI Agents library survives a tool that raises, but not a call of a tool that it lacks.
    program.monkeypatch.setattr(standin, "next_step", then_an_unknown_tool)
    with (
        program.conversation(*SHOP_TOOLS) as (names, chat),
        pytest.raises(Exception, match=r"503|no_such_tool"),
    ):
        finished(names["answer"](chat, [{"role": "user", "content": shop.QUESTIONS[1]}]))
    outer, inner = Turn.objects.order_by("started_at")
    assert (outer.cohort.flags, inner.cohort.flags, inner.tool_calls) == (["error"], ["error"], 2)


@pytest.mark.parametrize("framework", ADAPTERS)
def test_adapter_with_its_defaults_sends_messages_and_the_page_says_why_no_turn(live_world, program):
    with program.conversation(*SHOP_TOOLS) as (names, chat):
        report_tool_errors(names)
        adapter = next(names[name] for name in names if re.fullmatch("Niadra.+", name))(chat)
        hold_the_conversation(lambda messages: names["run"](messages, getattr(adapter, "hooks", [adapter])))
    assert (said(), Turn.objects.count()) == (SAID, 0)
    assert "only with turns=True" in program.pages.get(f"/s/{live_world.space.slug}/setup/").text
