"""A record's calls: their ids, and the tree that they form."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from apps.turns.records.record import Call


class Branch(NamedTuple):
    # Where the call is in the record.
    position: int
    call: Call
    depth: int
    # It names a parent and is shown without one: that call is missing, or they name each other in a loop.
    detached: bool


def number_repeated_ids(calls: Sequence[Call]) -> None:
    """Gemini, Ollama and vLLM clients give many calls the id `call_0`. The second becomes `call_0~2`.

    A call that names such a parent goes under the latest one before it.
    """
    taken = {call.call_id for call in calls}
    if len(taken) == len(calls):
        return
    latest: dict[str, str] = {}
    repeats: Counter[str] = Counter()
    for call in calls:
        sent = call.call_id
        if call.parent_call_id:
            call.parent_call_id = latest.get(call.parent_call_id, call.parent_call_id)
        while sent in latest and call.call_id in taken:
            repeats[sent] += 1
            call.call_id = f"{sent[:250]}~{repeats[sent] + 1}"
        taken.add(call.call_id)
        latest[sent] = call.call_id


def call_tree(calls: Sequence[Call]) -> list[Branch]:
    """Every call exactly once, each under its parent, siblings in the record's order."""
    positions = {call.call_id: position for position, call in enumerate(calls)}
    parents = [positions.get(call.parent_call_id or "") for call in calls]
    _cut_loops(parents)
    children: dict[int | None, list[int]] = defaultdict(list)
    for position, parent in enumerate(parents):
        children[parent].append(position)

    branches = []
    pending = [(position, 0) for position in reversed(children[None])]
    while pending:
        position, depth = pending.pop()
        call = calls[position]
        branches.append(Branch(position, call, depth, depth == 0 and call.parent_call_id is not None))
        pending += [(child, depth + 1) for child in reversed(children[position])]
    return branches


def _cut_loops(parents: list[int | None]) -> None:
    """Makes a root of the call at which each loop is first entered."""
    reached_from: dict[int, int] = {}
    for start in range(len(parents)):
        here: int | None = start
        while here is not None and here not in reached_from:
            reached_from[here] = start
            here = parents[here]
        if here is not None and reached_from[here] == start:
            parents[here] = None
