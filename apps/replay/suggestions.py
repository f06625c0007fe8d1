"""Assertions suggested by rule, from what the turns did and from the words of a report."""

import re
from collections.abc import Container, Iterator, Sequence
from itertools import count, zip_longest
from typing import Any

from apps.core.masking.folding import fold
from apps.replay.assertions import LONGEST_ID, MAX_ASSERTIONS, Assertion, Kind
from apps.replay.hindsight import claims_of, hands_off, would_fail
from apps.replay.languages import PHRASES, language_of, says
from apps.replay.recordings import RecordedTurn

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
    # "Transfer" alone is often about money, and "atendente" alone is often the agent itself.
    "handoff_when": (
        rb"human|hand(?:ed)?[ -]?off|escalat|transfer(?:red)? (?:me|him|her|the (?:customer|call|chat))\b"
        rb"|(?:never|not|n.t) (?:been )?transferred(?! (?:the|my|his|her|their)\b)|me transf[ie]|transferirme"
        rb"|(?:(?:talk|speak|fal|habl|transf|pass|encaminh)\w* (?:to|with|com|con|para|pra|a)"
        rb"|(?:ask\w* for|want\w*|pedi\w*|quer\w*|quier\w*)) (?:(?:an?|um|uma|un|una|o) )?(?:real |live )?"
        rb"(?:agent|attendant|operator|person|someone|atendente|pessoa|alguem|alguien|asesor)"
    ),
}
_LONGEST_PHRASE = 256
_PATTERNS = {kind: re.compile(rb"\b(?:" + words + rb")") for kind, words in _COMPLAINTS.items()}


def suggest(turns: Sequence[RecordedTurn], description: str = "") -> list[Assertion]:
    """Suggests only what passes on the recorded turn, except for the kinds that the report complains of.

    When there are too many, those that the report asks for stay, and every turn keeps its first few.
    """
    reported = _reported_kinds(description)
    by_turn = [
        [
            one
            for one in _for_turn(position, turns, description)
            if one.kind in reported or not would_fail(one, turn)
        ]
        for position, turn in enumerate(turns, 1)
    ]
    of_report = [_for_report(kind, turns, description) for kind in reported]
    chosen = [assertion for layer in zip_longest(*by_turn) for assertion in layer if assertion][
        :MAX_ASSERTIONS
    ]
    while (
        len(chosen) + len(missing := [one for one in of_report if not _covered(one, chosen, turns)])
        > MAX_ASSERTIONS
    ):
        chosen.pop()
    return [assertion for own in by_turn for assertion in own if assertion in chosen] + missing


def forbid_answer(turn: RecordedTurn) -> Assertion:
    """For a complaint that nothing else catches. It starts as the answer's longest sentence, for a person to trim."""
    sentence = max(re.split(r"[.!?]+(?:\s+|$)|\n", turn.answer), key=len).strip()[:_LONGEST_PHRASE]
    return Assertion("lexicon", "lexicon", {"must_not_include": [sentence] if sentence else []}, turn.turn_id)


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


def _for_report(kind: Kind, turns: Sequence[RecordedTurn], description: str) -> Assertion:
    if kind != "handoff_when":
        return Assertion(f"report.{kind}", kind, _language(kind, turns, turns, description), suggested=True)
    # No agent hands off on every turn, so this one goes where the customer asked, or else at the end.
    asking = next((turn for turn in turns if kind in _reported_kinds(turn.asked)), turns[-1])
    turn_id = asking.turn_id if len(turns) > 1 else None
    return Assertion(f"report.{kind}", kind, {"expected": True}, turn_id, suggested=True)


def _covered(wanted: Assertion, chosen: Sequence[Assertion], turns: Sequence[RecordedTurn]) -> bool:
    """Whether each turn that `wanted` applies to already has an assertion of its kind."""
    having = {one.turn_id for one in chosen if one.kind == wanted.kind}
    return having.issuperset([wanted.turn_id] if wanted.turn_id else [turn.turn_id for turn in turns])


def _language(
    kind: Kind, checked: Sequence[RecordedTurn], turns: Sequence[RecordedTurn], description: str
) -> dict[str, Any]:
    """The `lang` argument for the kinds that take one. The checked answers count most, and the report least."""
    if kind not in PHRASES:
        return {}
    answers = "\n".join(turn.answer for turn in checked)
    language = (
        next((language for language, phrases in PHRASES[kind].items() if says(answers, phrases)), None)
        or language_of(answers)
        or language_of(" ".join(f"{turn.asked} {turn.answer}" for turn in turns))
        or language_of(description)
    )
    return {"lang": language} if language else {}


def _for_turn(position: int, turns: Sequence[RecordedTurn], description: str) -> list[Assertion]:
    turn = turns[position - 1]
    found: dict[str, Assertion] = {}
    for kind, args in _rules(turn):
        name = free_id(f"t{position}.{kind}" + (f".{args['tool']}" if "tool" in args else ""), found)
        args |= _language(kind, [turn], turns, description)
        found[name] = Assertion(name, kind, args, turn.turn_id, suggested=True)
    return list(found.values())


def _rules(turn: RecordedTurn) -> Iterator[tuple[Kind, dict[str, Any]]]:
    tools = turn.tools
    for name in sorted({call.name for call in tools if call.name and call.status == "ok"}):
        yield "tool_called", {"tool": name}
    if any(call.applied for call in tools):
        yield "hard_respected", {}
    if any(call.observations for call in tools):
        yield "no_denial_with_results", {}
    if claims_of(turn):
        yield "claims_traced", {}
        yield "claims_match_state", {}
    if any(record.effects for record in turn.records):
        yield "effect_once", {}
    if hands_off(turn):
        yield "handoff_when", {"expected": True}
    if tools:
        yield "budget", {"max_tool_calls": 2 * sum(len(part.tools) for part in (turn.own, *turn.sub_turns))}
