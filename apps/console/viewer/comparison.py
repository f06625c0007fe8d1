"""Two turns, side by side."""

from dataclasses import dataclass
from itertools import islice
from os.path import commonprefix
from typing import Any

import msgspec
from django.utils.translation import gettext as _
from msgspec import UNSET

from apps.console.templatetags.console import duration, known, mode_name, words
from apps.console.viewer.costs import cost_of_open_turn
from apps.console.viewer.values import CALL_VALUES, OUTPUT_VALUES, value_of
from apps.spaces.models import Space
from apps.turns.queries.comparison import changes_between, compare_values, flat_pins, pair_calls
from apps.turns.queries.reading import OpenTurn
from apps.turns.records.record import Call

MOST_CHANGES = 200
_OPEN_AT_FIRST = 3
_LONGEST_EXCERPT = 400


@dataclass
class ValuePair:
    label: str
    key: str
    other_key: str
    # "same", "different", "withheld", or "before" or "after" when only that side has it.
    verdict: str
    starts_open: bool = False


@dataclass(frozen=True)
class CallPair:
    before: Call | None
    after: Call | None
    values: list[ValuePair]

    @property
    def sides(self) -> tuple[Call | None, Call | None]:
        return self.before, self.after

    @property
    def differs(self) -> bool:
        if not (self.before and self.after):
            return True
        changed = (self.before.name, self.before.status) != (self.after.name, self.after.status)
        return changed or any(value.verdict not in ("same", "withheld") for value in self.values)


def comparison_context(space: Space, before: OpenTurn, after: OpenTurn) -> dict[str, Any]:
    ours, theirs = before.frame.record, after.frame.record

    def pair(label: object, key: str | None, other_key: str | None) -> list[ValuePair]:
        if key and other_key:
            return [ValuePair(str(label), key, other_key, compare_values(before, key, after, other_key))]
        lone = ValuePair(str(label), key or "", other_key or "", "before" if key else "after")
        return [lone] if key or other_key else []

    def pairs(labels: dict, one: object, other: object) -> list[ValuePair]:
        return [
            found
            for member, label in labels.items()
            for found in pair(label, getattr(one, member, None), getattr(other, member, None))
        ]

    calls = [
        CallPair(one, other, pairs(CALL_VALUES, one, other))
        for one, other in pair_calls(ours.calls, theirs.calls)
    ]
    read, other_read = ({item.surface: item.blob for item in record.reads} for record in (ours, theirs))
    values = [
        found
        for surface in read | other_read
        for found in pair(words(surface), read.get(surface), other_read.get(surface))
    ] + pairs(OUTPUT_VALUES, ours.output, theirs.output)
    in_calls = [value for call in calls for value in call.values]
    for value in [value for value in in_calls + values if value.verdict == "different"][:_OPEN_AT_FIRST]:
        value.starts_open = True
    return {
        "before": before.turn,
        "after": after.turn,
        "facts": _side_by_side(_facts(space, before), _facts(space, after)),
        "pins": _side_by_side(flat_pins(ours.build.pins), flat_pins(theirs.build.pins)),
        "calls": calls,
        "differing_calls": sum(call.differs for call in calls),
        "values": values,
    }


def changes_context(before: OpenTurn, key: str, after: OpenTurn, other_key: str) -> dict[str, Any]:
    """The places where two values differ, or the values themselves when either is not here to read."""
    sides = [
        (opened.turn, value_of(opened, wanted, label))
        for opened, wanted, label in ((before, key, "A"), (after, other_key, "B"))
        if wanted
    ]
    if key not in before.contents or other_key not in after.contents:
        return {"sides": sides}
    ours, theirs = msgspec.json.decode(before.contents[key]), msgspec.json.decode(after.contents[other_key])
    changes = list(islice(changes_between(ours, theirs), MOST_CHANGES + 1))
    return {
        "sides": sides,
        "changes": [(path, *_excerpts(one, other)) for path, one, other in changes[:MOST_CHANGES]],
        "more": len(changes) > MOST_CHANGES,
    }


def _excerpts(before: Any, after: Any) -> list[str]:
    """Long texts are cut around where they part, or both could look the same."""
    texts = ["" if side is UNSET else msgspec.json.encode(side).decode() for side in (before, after)]
    shared = len(commonprefix(texts)) if max(map(len, texts)) > _LONGEST_EXCERPT else 0  # noqa: RUF071
    start = max(shared - _LONGEST_EXCERPT // 4, 0)
    end = start + _LONGEST_EXCERPT
    return ["…" * bool(start) + text[start:end] + "…" * (len(text) > end) for text in texts]


def _facts(space: Space, opened: OpenTurn) -> dict[str, str]:
    turn, record = opened.turn, opened.frame.record
    return {
        _("Source"): turn.cohort.source.name,
        _("Flags"): ", ".join(map(words, record.flags)),
        _("Latency"): duration(turn.latency_ms),
        _("Tokens in"): known(turn.tokens_in),
        _("Tokens out"): known(turn.tokens_out),
        _("Cost"): f"{(cost := cost_of_open_turn(space, opened))} ({cost.basis})",
        _("Recorded"): mode_name(record.content_mode),
    }


def _side_by_side(before: dict[str, str], after: dict[str, str]) -> list[tuple[str, str, str]]:
    return [(name, before.get(name, ""), after.get(name, "")) for name in before | after]
