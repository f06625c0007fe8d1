"""What a scenario checks. The runner evaluates assertions; here they are only validated and stored."""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal, get_args

import msgspec
from django.utils.translation import gettext as _
from msgspec import Meta, Struct

from apps.core import wire
from apps.core.classified import Reference, Text
from apps.core.errors import Invalid
from apps.core.masking import mask_value
from apps.core.wire import Count, Id, Short, Wire, always, matching
from apps.replay.languages import Language
from apps.turns.records.record import TurnId

MAX_ASSERTIONS = 50
LONGEST_ID = 64
MAX_ARGS_BYTES = 16_384

AssertionId = Annotated[str, matching(r"[a-z0-9][a-z0-9_.-]{0,63}")]
Kind = Literal[
    "tool_called",
    "tool_not_called",
    "lexicon",
    "no_denial_with_results",
    "no_promise_without_action",
    "handoff_when",
    "effect_once",
    "budget",
    "hard_respected",
    "claims_traced",
    "claims_match_state",
    "expected_in_topk",
    "tools_offered_match",
]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Assertion(Wire):
    id: Reference[AssertionId]
    kind: Kind
    args: Text[Annotated[dict[Short, Any], Meta(max_length=20)]] = always({})
    # The one turn that it applies to. Without it, every turn.
    turn_id: TurnId | None = None
    suggested: bool = always(False)


Assertions = Annotated[list[Assertion], Meta(max_length=MAX_ASSERTIONS)]
_Positive = Annotated[int, Meta(ge=1)]


class _Tool(Struct):
    tool: Short
    min: _Positive = 1


class _Wording(Struct):
    lang: Language | None = None


class _TopK(Struct):
    ref: Annotated[str, Meta(min_length=1)]
    k: _Positive
    list_id: Id | None = None


class _Handoff(Struct):
    expected: bool = True


class _Effect(Struct):
    key: Id | None = None


class _Offered(Struct):
    tools: list[Short]


class _Budget(Struct):
    max_tool_calls: Count | msgspec.UnsetType = msgspec.UNSET
    max_model_calls: Count | msgspec.UnsetType = msgspec.UNSET
    max_tokens: Count | msgspec.UnsetType = msgspec.UNSET
    max_cost_usd: Annotated[float, Meta(ge=0)] | msgspec.UnsetType = msgspec.UNSET
    max_latency_ms: Count | msgspec.UnsetType = msgspec.UNSET


class _Lexicon(Struct):
    must_include: list[Short] = []
    must_not_include: list[Short] = []


# The runner reports `not_checked` for arguments that it cannot read, and that never fails a run.
_ARGUMENTS: dict[Kind, type[Struct]] = {
    "tool_called": _Tool,
    "tool_not_called": _Tool,
    "no_denial_with_results": _Wording,
    "no_promise_without_action": _Wording,
    "expected_in_topk": _TopK,
    "handoff_when": _Handoff,
    "effect_once": _Effect,
    "tools_offered_match": _Offered,
    "budget": _Budget,
    "lexicon": _Lexicon,
}


def clean_assertions(assertions: Sequence[Assertion], turn_ids: Collection[str]) -> list[Assertion]:
    """Checked against each other and the scenario's turns, with their arguments masked."""
    if len(assertions) > MAX_ASSERTIONS:
        raise Invalid("assertions", _("a scenario takes up to %(most)d") % {"most": MAX_ASSERTIONS})
    cleaned: dict[str, Assertion] = {}
    for position, assertion in enumerate(assertions):
        field = f"assertions[{position}]"
        if assertion.id in cleaned:
            raise Invalid(f"{field}.id", _("another assertion has this id"))
        if assertion.turn_id and assertion.turn_id not in turn_ids:
            raise Invalid(f"{field}.turn_id", _("not a turn of this scenario"))
        check_arguments(assertion.kind, assertion.args, f"{field}.args")
        cleaned[assertion.id] = msgspec.structs.replace(assertion, args=mask_value(assertion.args, {}))
    return list(cleaned.values())


def check_arguments(kind: Kind, args: dict[str, Any], field: str = "") -> None:
    encoded = msgspec.json.encode(args)
    if len(encoded) > MAX_ARGS_BYTES:
        raise Invalid(field, _("the arguments are over 16 KiB"))
    wire.check_depth(args, encoded, field)
    read = wire.convert(args, _ARGUMENTS[kind], field) if kind in _ARGUMENTS else None
    if read == _Budget():
        raise Invalid(field, _("a budget needs at least one limit"))
    if read == _Lexicon():
        raise Invalid(field, _("give at least one phrase to include or to avoid"))


class _Stored(Struct):
    version: Literal[1]
    assertions: list[Assertion]


def dump_assertions(assertions: list[Assertion]) -> str:
    return msgspec.json.encode(_Stored(1, assertions)).decode()


def load_assertions(stored: str) -> list[Assertion]:
    return msgspec.json.decode(stored, type=_Stored).assertions
