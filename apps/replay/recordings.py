"""What a scenario's turns did and said when they were recorded."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
from django.db.models import prefetch_related_objects

from apps.audit.actors import Actor
from apps.replay.history import answer_to, history_before
from apps.replay.sub_turns import sub_turns_of
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.reading import OpenTurn, open_turn, record_read
from apps.turns.records.record import Call, TurnRecord

# The SDK numbers a call like this when no model asked for it by an id.
_UNREQUESTED_CALL = re.compile(r"k\d+")


@dataclass(frozen=True)
class Part:
    """One record, with the values of its blobs."""

    record: TurnRecord
    values: dict[str, msgspec.Raw] = field(default_factory=dict)

    @property
    def tools(self) -> list[Call]:
        return [call for call in self.record.calls if call.kind == "tool"]

    def outer_tools(self) -> Iterator[Call]:
        """Leaves out calls made inside a tool. A replay answers that tool from the record, so they never happen."""
        calls = {call.call_id: call for call in self.record.calls}
        for call in self.tools:
            parent = calls.get(call.parent_call_id or "")
            # An adapter records the calls that the model asked for, and does not mark those made inside them.
            unmarked = self.record.build.adapter and _UNREQUESTED_CALL.fullmatch(call.call_id)
            if not (parent and parent.kind == "tool") and not (unmarked and self._has_requested_calls()):
                yield call

    def _has_requested_calls(self) -> bool:
        return any(not _UNREQUESTED_CALL.fullmatch(call.call_id) for call in self.tools)

    def result_of(self, call: Call) -> Any:
        raw = self.values.get(call.result_model or "")
        return msgspec.json.decode(raw) if raw else None


@dataclass(frozen=True)
class RecordedTurn:
    own: Part
    # Outer ones first.
    sub_turns: Sequence[Part] = ()
    asked: str = ""
    answer: str = ""

    @property
    def turn_id(self) -> str:
        return self.own.record.turn_id

    @property
    def parts(self) -> list[Part]:
        """Those whose doings a runner sees as this turn's.

        An adapter records its framework's run as a sub-turn of the turn that carries the pins. Such a run counts,
        unless the turn around it called tools, because it may then have run inside one.
        """
        found = {self.turn_id: self.own}
        for part in self.sub_turns:
            outer = found.get(part.record.agent.parent_turn_id or "")
            if outer and part.record.build.adapter and not outer.tools:
                found[part.record.turn_id] = part
        return list(found.values())

    @property
    def records(self) -> list[TurnRecord]:
        return [part.record for part in self.parts]

    @property
    def tools(self) -> list[Call]:
        return [call for part in self.parts for call in part.outer_tools()]


def read_recordings(space: Space, turns: Sequence[Turn], *, actor: Actor) -> list[RecordedTurn]:
    inner = sub_turns_of(space, turns)
    everything = [one for turn in turns for one in (turn, *inner[turn.turn_id])]
    prefetch_related_objects(everything, "cohort", "conversation", "task", "body")
    recordings = [_recording(space, turn, inner[turn.turn_id]) for turn in turns]
    if everything:
        record_read(space, "scenario.turns_read", everything, actor=actor)
    return recordings


def _recording(space: Space, turn: Turn, sub_turns: Sequence[Turn]) -> RecordedTurn:
    own = _part(open_turn(space, turn))
    history = history_before(space, turn, own.record)
    return RecordedTurn(
        own,
        [_part(open_turn(space, one)) for one in sub_turns],
        asked=history[-1].text if history and history[-1].role == "customer" else "",
        answer=answer_to(space, turn, own.record),
    )


def _part(opened: OpenTurn) -> Part:
    return Part(opened.frame.record, opened.contents)
