"""Which turn a message belongs to, by their times."""

from bisect import bisect_right
from collections.abc import Iterable
from datetime import datetime, timedelta
from operator import attrgetter
from typing import NamedTuple

# A message does not belong to a turn that began longer after it than this.
LONGEST_WAIT = timedelta(days=1)


class Timing(NamedTuple):
    started_at: datetime
    id: int
    latency_ms: int | None
    parent_turn_id: str


class Owners:
    """The turns of one conversation. Sub-turns count only if there are no others."""

    def __init__(self, turns: Iterable[Timing]) -> None:
        every = sorted(turns)
        self._turns = [turn for turn in every if not turn.parent_turn_id] or every

    def around(self, at: datetime) -> list[Timing]:
        """The turn that began last before this time and the one that began next, as far as there are any."""
        place = bisect_right(self._turns, at, key=attrgetter("started_at"))
        nearest = self._turns[max(place - 1, 0) : place + 1]
        return [turn for turn in nearest if turn.started_at - at <= LONGEST_WAIT]

    def of(self, at: datetime, *, by_customer: bool) -> int:
        """A customer's message belongs to the turn that answered it, and any other to the one before it.

        There must be a turn `around` it.
        """
        before, *rest = self.around(at)
        if not (by_customer and rest):
            return before.id
        since = at - before.started_at
        was_running = since <= timedelta(milliseconds=before.latency_ms or 0)
        return before.id if was_running and since <= rest[0].started_at - at else rest[0].id
