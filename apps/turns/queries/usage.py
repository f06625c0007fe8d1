"""Reads the tokens of many turns from their rows."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from apps.core.chunks import in_chunks
from apps.core.crypto.vault import Unreadable
from apps.spaces.models import Space
from apps.turns.models import TurnBody
from apps.turns.records.frames import open_frame
from apps.turns.records.usage import Usage, read_usage_column, usage_of


def usage_by_row(space: Space, turns: Iterable[Any]) -> dict[int, list[Usage]]:
    """`turns` are models or named rows with `id`, `turn_id` and `usage`.

    Releases before 0.3.0 did not fill that column, so the records of their turns are opened for it.
    """
    found: dict[int, list[Usage]] = {}
    unfilled = {}
    for turn in turns:
        try:
            found[turn.id] = read_usage_column(turn.usage)
        except msgspec.DecodeError:  # The column is empty, or damaged.
            found[turn.id], unfilled[turn.id] = [], turn.turn_id
    for rows in in_chunks(unfilled, 200):
        for row, frame in TurnBody.objects.filter(turn_id__in=rows).values_list("turn_id", "frame"):
            with suppress(Unreadable):  # Its cost is then unknown.
                found[row] = usage_of(open_frame(space.vault, unfilled[row], frame).record)
    return found
