"""Assertions suggested by rule, from what the turns did and from the words of a report."""

import re
from collections.abc import Container, Iterator, Sequence
from itertools import count, zip_longest
from typing import Any

from apps.core.masking.folding import fold
from apps.replay.assertions import LONGEST_ID, MAX_ASSERTIONS, Assertion, Kind
from apps.turns.records.record import TurnRecord

# English, Portuguese and Spanish, without case or accents. A word matches whatever follows it.
_COMPLAINTS: dict[Kind, bytes] = {
    "no_denial_with_results": (
        rb"refus|den(?:y|ie[ds]|ial)|out of stock|sold out|unavailable|not available|no results"
        rb"|recus|negou|nego\b|negad|negativa|esgotad|(?:sem|fora de) estoque|indisponivel|nao (?:tem|tinha|ha)\b"
        rb"|rechaz|deneg|agotad|sin (?:stock|existencias)|no (?:hay|habia|disponible)"
    ),
    "claims_match_state": (
        rb"pric(?:e|ing)|amount|deadline|due date|precos?\b|valor|prazo|quantia|precios?\b|montos?\b|importes?\b"
        rb"|plazo|fecha limite"
    ),
    "no_promise_without_action": rb"promis|promess|promet|promes",
    "effect_once": rb"duplic|twice|double|two times|duas vezes|em dobro|dos veces|doble",
    "handoff_when": rb"human|transfer|hand(?:ed)?[ -]?off|escalat|atendente|transfir|transfier",
}
_PATTERNS = {kind: re.compile(rb"\b(?:" + words + rb")") for kind, words in _COMPLAINTS.items()}


def suggest(records: Sequence[TurnRecord], description: str = "") -> list[Assertion]:
    """When there are too many, the report's stay and every turn keeps its first few."""
    by_turn = [_for_turn(position, record) for position, record in enumerate(records, 1)]
    reported = _reported_kinds(description)
    in_rounds = [assertion for layer in zip_longest(*by_turn) for assertion in layer if assertion]
    chosen = in_rounds[:MAX_ASSERTIONS]
    while True:
        missing = [kind for kind in reported if all(assertion.kind != kind for assertion in chosen)]
        if len(chosen) + len(missing) <= MAX_ASSERTIONS:
            break
        chosen.pop()
    return [assertion for own in by_turn for assertion in own if assertion in chosen] + [
        Assertion(
            f"report.{kind}", kind, {"expected": True} if kind == "handoff_when" else {}, suggested=True
        )
        for kind in missing
    ]


def free_id(wanted: str, taken: Container[str]) -> str:
    """`wanted`, bent to the pattern of an assertion's id and numbered if it is taken."""
    stem = re.sub(rb"[^a-z0-9_.-]", b"_", fold(wanted)).decode()
    endings = (f"-{number}" if number > 1 else "" for number in count(1))
    return next(
        name for ending in endings if (name := stem[: LONGEST_ID - len(ending)] + ending) not in taken
    )


def _reported_kinds(description: str) -> list[Kind]:
    folded = fold(" ".join(description.split()))
    return [kind for kind, pattern in _PATTERNS.items() if pattern.search(folded)]


def _for_turn(position: int, record: TurnRecord) -> list[Assertion]:
    found: dict[str, Assertion] = {}
    for kind, args in _rules(record):
        name = free_id(f"t{position}.{kind}" + (f".{args['tool']}" if "tool" in args else ""), found)
        found[name] = Assertion(name, kind, args, record.turn_id, suggested=True)
    return list(found.values())


def _rules(record: TurnRecord) -> Iterator[tuple[Kind, dict[str, Any]]]:
    tools = [call for call in record.calls if call.kind == "tool"]
    for name in sorted({call.name for call in tools if call.name and call.status == "ok"}):
        yield "tool_called", {"tool": name}
    if any(call.applied for call in tools):
        yield "hard_respected", {}
    if any(call.observations for call in tools):
        yield "no_denial_with_results", {}
    if record.claims:
        yield "claims_traced", {}
        yield "claims_match_state", {}
    if record.effects:
        yield "effect_once", {}
    if record.output.handoff_id:
        yield "handoff_when", {"expected": True}
    if tools:
        yield "budget", {"max_tool_calls": 2 * len(tools)}
