"""Pages through turns in time order, at a cost that does not grow with the size of the space.

With a plain query, the database would scan the whole space by time when only rare or old turns match.
"""

import json
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import OuterRef, QuerySet, Subquery, TextField

from apps.core.db.paging import Page, after, cursor_at, paginate
from apps.spaces.models import Space
from apps.turns.models import Cohort, Turn

Order = tuple[str, str]

NEWEST_FIRST = ("-started_at", "-id")
OLDEST_FIRST = ("started_at", "id")
# We look for a page among this many turns in time order first. If they do not fill it, we query each cohort's
# index.
NEARBY = 2000


class Position(NamedTuple):
    """Where a turn is in the list, and whose it is."""

    started_at: datetime
    id: int
    conversation_id: UUID

    @property
    def cursor(self) -> str:
        return cursor_at(self, NEWEST_FIRST)


class _Positions(Subquery):
    """Returns the rows of a subquery as one JSON list of [time, id]. Times in UTC sort correctly as text."""

    template = "(SELECT json_group_array(json_array(started_at, id)) FROM (%(subquery)s) AS first_rows)"

    def as_postgresql(self, compiler: Any, connection: Any) -> Any:
        template = (
            "(SELECT json_agg(json_build_array(started_at, id))::text FROM (%(subquery)s) AS first_rows)"
        )
        return self.as_sql(compiler, connection, template=template)


def page_of_cohorts(
    space: Space,
    turns: QuerySet[Turn],
    cohort_ids: Collection[int],
    order: Order,
    cursor: str | None,
    limit: int,
) -> Page[Turn]:
    """A page of those of `turns` that are in these cohorts."""
    in_cohorts = turns.filter(cohort_id__in=cohort_ids)
    edge = (
        after(space.turns.all(), order, cursor)
        .values_list("started_at", flat=True)[NEARBY : NEARBY + 1]
        .first()
    )
    if edge is None:
        return paginate(in_cohorts, order, cursor, limit)
    nearby = in_cohorts.filter(**{"started_at__gte" if order == NEWEST_FIRST else "started_at__lte": edge})
    if (page := paginate(nearby, order, cursor, limit)).next_cursor:
        return page

    first_of_each = after(turns.filter(cohort=OuterRef("id")), order, cursor).values("started_at", "id")[
        : limit + 1
    ]
    found = Cohort.objects.filter(id__in=cohort_ids).values_list(
        _Positions(first_of_each, TextField()), flat=True
    )
    positions = sorted(
        (pair for text in found for pair in json.loads(text or "[]")), reverse=order == NEWEST_FIRST
    )
    return paginate(
        Turn.objects.filter(id__in=[row_id for _at, row_id in positions[: limit + 1]]), order, None, limit
    )
