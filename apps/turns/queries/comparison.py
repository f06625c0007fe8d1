"""What differs between two turns: their pins, their calls and their values."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET

from apps.turns.queries.reading import OpenTurn
from apps.turns.records.calls import call_tree
from apps.turns.records.record import Call, Pins


class Change(NamedTuple):
    """One difference between two JSON values. `before` or `after` is UNSET if that value has nothing at
    `path`.
    """

    path: str
    before: Any
    after: Any


def flat_pins(pins: Pins) -> dict[str, str]:
    """Returns the pins by dotted name, such as `prompts.store`."""
    flat: dict[str, str] = {}
    for name, pinned in msgspec.to_builtins(pins).items():
        if isinstance(pinned, dict):
            flat |= {f"{name}.{member}": version for member, version in pinned.items()}
        else:
            flat[name] = pinned
    return flat


def pair_calls(before: Sequence[Call], after: Sequence[Call]) -> list[tuple[Call | None, Call | None]]:
    """Pairs the calls of two turns. Tools are matched by name, and any model call can match any other.

    People often compare turns precisely because the model changed.
    """
    left, right = ([branch.call for branch in call_tree(calls)] for calls in (before, after))
    names = [[call.name if call.kind == "tool" else "" for call in calls] for calls in (left, right)]
    pairs: list[tuple[Call | None, Call | None]] = []
    for tag, start, end, other_start, other_end in SequenceMatcher(
        None, names[0], names[1], autojunk=False
    ).get_opcodes():
        ours, theirs = left[start:end], right[other_start:other_end]
        if tag == "equal":
            pairs += zip(ours, theirs, strict=True)
        else:
            pairs += [*((call, None) for call in ours), *((None, call) for call in theirs)]
    return pairs


def compare_values(
    before: OpenTurn, key: str, after: OpenTurn, other_key: str
) -> Literal["same", "different", "withheld"]:
    if key in before.withheld or other_key in after.withheld:
        return "withheld"
    if before.frame.record.blobs[key].sha256 != after.frame.record.blobs[other_key].sha256:
        return "different"
    # Equal digests are not enough. A digest rounds integers past 2^53, so two long order numbers can have the
    # same one.
    ours, theirs = before.contents.get(key), after.contents.get(other_key)
    if ours is None or theirs is None or ours == theirs:
        return "same"
    return "same" if msgspec.json.decode(ours) == msgspec.json.decode(theirs) else "different"


def changes_between(before: Any, after: Any, path: str = "") -> Iterator[Change]:
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            step = name.replace("~", "~0").replace("/", "~1")
            yield from changes_between(before.get(name, UNSET), after.get(name, UNSET), f"{path}/{step}")
    elif isinstance(before, list) and isinstance(after, list):
        for index, (ours, theirs) in enumerate(zip_longest(before, after, fillvalue=UNSET)):
            yield from changes_between(ours, theirs, f"{path}/{index}")
    # In Python, True equals 1, so booleans need their own check.
    elif before != after or isinstance(before, bool) != isinstance(after, bool):
        yield Change(path, before, after)
