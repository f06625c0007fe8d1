"""Fills a page of results one step at a time, and stops when the search's time is up."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, NamedTuple, TypeVar

from apps.core.db.paging import Page
from apps.search.finder import Finder
from apps.search.matching import Excerpt, Found

T = TypeVar("T")


class Step(NamedTuple, Generic[T]):
    # How far the search has got once this step is taken, as a cursor and, if that is known, as a time.
    cursor: str
    time: datetime | None
    # Returns the step's results, each with the cursor that follows it.
    take: Callable[[], list[tuple[T, str, Found]]]


@dataclass
class Results(Page[T], Generic[T]):
    # In the order of `items`.
    excerpts: list[list[Excerpt]] = field(default_factory=list)
    # Time ran out before the page was full. `next_cursor` goes on with what is older than `stopped_at`.
    cut_short: bool = False
    stopped_at: datetime | None = None
    # The turns and messages that might have matched, and could not be read.
    damaged: list[str] = field(default_factory=list)
    # Some tool arguments wait for the second masking pass, and were not searched.
    arguments_withheld: bool = False


def collect(finder: Finder, steps: Iterable[Step[T]], limit: int) -> Results[T]:
    """The first step is always taken, so that every page gets further."""
    results: Results[T] = Results([], None)
    hits: list[tuple[T, str, Found]] = []
    taken = None
    for step in steps:
        if taken and finder.is_out_of_time():
            results.next_cursor, results.stopped_at = taken.cursor, taken.time
            results.cut_short = len(hits) < limit
            break
        hits += step.take()
        taken = step
        if len(hits) > limit:
            results.next_cursor = hits[limit - 1][1]
            break
    results.items = [item for item, _cursor, _found in hits[:limit]]
    results.excerpts = [found.excerpts for _item, _cursor, found in hits[:limit]]
    results.damaged = finder.damage.names
    results.arguments_withheld = finder.space.turns.filter(awaits_second_pass=True).exists()
    return results
