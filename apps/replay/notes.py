"""A runner's own words about errors and failures: masked, encrypted, and deleted with their turn."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Literal

import msgspec

from apps.audit.actors import Actor
from apps.core.masking import mask_text
from apps.replay.models import Judgement, RunNote
from apps.replay.selectors import turns_of
from apps.replay.verdicts import Execution
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.reading import record_read

MOST_FOR_A_TURN = 10
MOST_FOR_A_RUN = 1000


class Remark(msgspec.Struct):
    # Empty for an error of the execution itself.
    assertion_id: str
    text: str
    times: int


class _Stored(msgspec.Struct):
    version: Literal[1]
    remarks: list[Remark]


def save_notes(
    space: Space, judged: Iterable[tuple[Judgement, list[Execution]]], turns: Mapping[str, Turn]
) -> None:
    """Keeps each turn's most frequent remarks. Those about a turn that is gone are dropped."""
    masked = cache(lambda text: mask_text(text, {}))
    notes, room = [], MOST_FOR_A_RUN
    for judgement, executions in judged:
        for turn_id, said in _remarks_by_turn(executions).items():
            if turn_id in turns and room:
                commonest = said.most_common(min(MOST_FOR_A_TURN, room))
                room -= len(commonest)
                remarks = [Remark(name, masked(text), times) for (name, text), times in commonest]
                note = RunNote(judgement=judgement, turn=turns[turn_id])
                note.payload = space.vault.encrypt(msgspec.json.encode(_Stored(1, remarks)), place_of(note))
                notes.append(note)
    RunNote.objects.bulk_create(notes)


def read_notes(space: Space, judgement: Judgement, *, actor: Actor) -> list[tuple[Turn, Remark]]:
    notes = list(judgement.notes.order_by("id"))
    noted = turns_of(space, [judgement.scenario]).filter(id__in=judgement.notes.values("turn_id"))
    turns = {turn.id: turn for turn in noted}
    if turns:
        record_read(space, "replay.notes_read", list(turns.values()), actor=actor)
    return [
        (turns[note.turn_id], remark)
        for note in notes
        if note.turn_id in turns
        for remark in msgspec.json.decode(
            space.vault.decrypt(note.payload, place_of(note)), type=_Stored
        ).remarks
    ]


def _remarks_by_turn(executions: list[Execution]) -> dict[str, Counter[tuple[str, str]]]:
    said: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for execution in executions:
        remarks = [(one.id, one.detail) for one in execution.assertions if one.detail]
        if execution.error:
            remarks.append(("", execution.error))
        if remarks:
            said[execution.turn_id].update(remarks)
    return said


def place_of(note: RunNote) -> str:
    return f"run-note:{note.judgement_id}:{note.turn_id}"
