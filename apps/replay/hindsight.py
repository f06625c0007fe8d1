"""Whether an assertion would have failed on a turn as it was recorded.

The runner alone judges a replay. This follows its rules, so that the console neither suggests what the unchanged
agent would fail, nor stays quiet when nothing would catch the answer that somebody complained about.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from apps.replay.assertions import Assertion, Kind
from apps.replay.languages import PHRASES, RUNNER_DEFAULT, says
from apps.replay.recordings import RecordedTurn
from apps.turns.records.statements import Claim, Presented

Args = dict[str, Any]

_SUPPORTED_CLAIMS = ("matched", "quoted_found", "anchored")
# Checking these takes a claim contract, and the `niadra replay` command has none.
_UNCHECKED_BY_COMMAND = ("claims_traced", "claims_match_state")


def would_fail(assertion: Assertion, turn: RecordedTurn) -> bool:
    """False also when the recording lacks what it would take to tell."""
    fails = _FAILS.get(assertion.kind)
    return bool(fails and assertion.turn_id in (None, turn.turn_id) and fails(assertion.args, turn))


def command_would_catch(assertions: Iterable[Assertion], turns: Sequence[RecordedTurn]) -> bool:
    """Whether `niadra replay` would fail a build that does again what these turns did."""
    checked = (one for one in assertions if one.kind not in _UNCHECKED_BY_COMMAND)
    return any(would_fail(assertion, turn) for assertion in checked for turn in turns)


def hands_off(turn: RecordedTurn) -> bool:
    return any(record.output.handoff_id for record in turn.records)


def claims_of(turn: RecordedTurn) -> list[Claim]:
    return [claim for record in turn.records for claim in record.claims]


def _too_few_calls(args: Args, turn: RecordedTurn) -> bool:
    return sum(call.name == args["tool"] and call.status == "ok" for call in turn.tools) < args.get("min", 1)


def _wrong_words(args: Args, turn: RecordedTurn) -> bool:
    if not turn.answer:
        return False
    lacks_one = any(not says(turn.answer, [phrase]) for phrase in args.get("must_include", ()))
    return lacks_one or says(turn.answer, args.get("must_not_include", ()))


def _denies_results(args: Args, turn: RecordedTurn) -> bool:
    return _uses_phrase("no_denial_with_results", args, turn) and any(
        call.observations or _lists_something(part.result_of(call))
        for part in turn.parts
        for call in part.outer_tools()
    )


def _lists_something(result: Any) -> bool:
    members = result.values() if isinstance(result, dict) else [result]
    return any(isinstance(member, list) and member for member in members)


def _promises_idly(args: Args, turn: RecordedTurn) -> bool:
    acted = hands_off(turn) or any(record.effects for record in turn.records)
    return not acted and _uses_phrase("no_promise_without_action", args, turn)


def _uses_phrase(kind: Kind, args: Args, turn: RecordedTurn) -> bool:
    return says(turn.answer, PHRASES[kind][args.get("lang") or RUNNER_DEFAULT])


def _effect_not_done(args: Args, turn: RecordedTurn) -> bool:
    """A record lists each effect once, so it cannot show one that was done twice."""
    done = {effect.key for record in turn.records for effect in record.effects if effect.state == "done"}
    return args.get("key") not in (None, *done)


def _over_budget(args: Args, turn: RecordedTurn) -> bool:
    models = [call for record in turn.records for call in record.calls if call.kind == "model"]
    record = turn.own.record
    used = {
        "max_tool_calls": len(turn.tools),
        "max_model_calls": len(models),
        "max_tokens": sum(call.tokens.input + call.tokens.output for call in models if call.tokens),
        "max_cost_usd": record.cost.usd if record.cost else 0,
        "max_latency_ms": record.latency_ms or 0,
    }
    return any(amount > args[limit] for limit, amount in used.items() if limit in args)


def _ranked_too_low(args: Args, turn: RecordedTurn) -> bool:
    items = [
        item
        for record in turn.records
        for shown in record.interactions
        if isinstance(shown, Presented) and args.get("list_id") in (None, shown.list_id)
        for item in shown.items
    ]
    return bool(items) and not any(item.ref == args["ref"] and item.pos <= args["k"] for item in items)


_FAILS: dict[Kind, Callable[[Args, RecordedTurn], bool]] = {
    "tool_called": _too_few_calls,
    "tool_not_called": lambda args, turn: any(call.name == args["tool"] for call in turn.tools),
    "lexicon": _wrong_words,
    "no_denial_with_results": _denies_results,
    "no_promise_without_action": _promises_idly,
    "handoff_when": lambda args, turn: hands_off(turn) != args.get("expected", True),
    "effect_once": _effect_not_done,
    "budget": _over_budget,
    "hard_respected": lambda _args, turn: any(
        call.applied and call.applied.violations for call in turn.tools
    ),
    "claims_traced": lambda _args, turn: any(not claim.evidence for claim in claims_of(turn)),
    "claims_match_state": lambda _args, turn: any(
        claim.verdict not in _SUPPORTED_CLAIMS for claim in claims_of(turn)
    ),
    "expected_in_topk": _ranked_too_low,
}
