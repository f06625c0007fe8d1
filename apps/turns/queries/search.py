"""Finds turns by their unencrypted columns. Nothing here decrypts."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet, prefetch_related_objects
from django.db.models.functions import Lower

from apps.conversations.models import Conversation
from apps.conversations.selectors import belonging_to, conversation_key, task_key, with_aliases
from apps.core.damage import readable
from apps.core.db.paging import Page, cursor_at, paginate
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.listing import NEWEST_FIRST, OLDEST_FIRST, Order, Position, page_of_cohorts
from apps.turns.storage.cohorts import Blocker, CohortIds, faults_among, ids_of, where_blockers
from apps.turns.storage.retention import live_turn, live_turns
from apps.turns.storage.variety import MOST_NAMES, OTHER_AGENTS


@dataclass(frozen=True)
class TurnFilter:
    """What to search for. A member that is left empty matches every turn."""

    source_id: UUID | None = None
    # These two are the source's.
    vendor: str = ""
    channel: str = ""
    agent: str = ""
    flags: Collection[str] = ()
    content_mode: str = ""
    kind: str = ""
    fidelity: str = ""
    model: str = ""
    build_hash: str = ""
    # A blocker's reason, "any" for a turn with one, or "none" for a replayable turn. A sub-turn that is only
    # replayed with its outer turn matches neither of those two.
    blocker: str = ""
    # "top" for top-level turns, or "sub" for the turns opened inside them.
    level: str = ""
    tier: str = ""
    conversation_key: UUID | None = None
    in_conversations: Collection[UUID] = ()
    not_in_conversations: Collection[UUID] = ()
    since: datetime | None = None
    until: datetime | None = None
    # Conditions that higher apps add, such as on a turn's scores.
    conditions: Sequence[Callable[[Space], Q]] = ()


def matching_turns(space: Space, wanted: TurnFilter) -> QuerySet[Turn]:
    return _in_cohorts(_in_any_cohort(space, wanted), _matching_cohorts(space, wanted))


def _in_cohorts(turns: QuerySet[Turn], cohort_ids: CohortIds | None) -> QuerySet[Turn]:
    return turns if cohort_ids is None else turns.filter(cohort_id__in=cohort_ids)


def _in_any_cohort(space: Space, wanted: TurnFilter) -> QuerySet[Turn]:
    turns = live_turns(space).filter(*(condition(space) for condition in wanted.conditions))
    if wanted.conversation_key:
        turns = turns.filter(belonging_to(with_aliases([wanted.conversation_key])))
    if wanted.in_conversations:
        turns = turns.filter(conversation_id__in=wanted.in_conversations)
    if wanted.not_in_conversations:
        turns = turns.exclude(conversation_id__in=wanted.not_in_conversations)
    for column, name in _names(wanted).items():
        own = _has_own(column, name)
        # If no cohort has the name, the simpler condition lets the database use the index of own names.
        is_shared = space.cohorts.filter(**{column: name}).exists()
        turns = turns.filter(own | Q(own_build="") if is_shared else own)
    if wanted.tier:
        turns = turns.filter(kept_since__isnull=wanted.tier == "short")
    if wanted.since:
        turns = turns.filter(started_at__gte=wanted.since)
    if wanted.until:
        turns = turns.filter(started_at__lt=wanted.until)
    return turns


def search_turns(space: Space, wanted: TurnFilter, cursor: str | None = None, limit: int = 50) -> Page[Turn]:
    page = _page(space, wanted, NEWEST_FIRST, cursor, limit)
    prefetch_related_objects(page.items, "cohort")
    page.items = [turn for turn, _cohort in readable(page.items, attrgetter("cohort"))]
    return page


def turn_positions(space: Space, wanted: TurnFilter, cursor: str | None, limit: int) -> Page[Position]:
    """The page that `search_turns` gives, at a fraction of the cost of its models."""
    page = _page(space, wanted, NEWEST_FIRST, cursor, limit, Position._fields)
    return Page(
        [Position(row.started_at, row.id, row.conversation_id) for row in page.items], page.next_cursor
    )


def _page(
    space: Space,
    wanted: TurnFilter,
    order: Order,
    cursor: str | None,
    limit: int,
    columns: Sequence[str] = (),
) -> Page[Turn]:
    """If `columns` are given, the items may have no others."""
    cohort_ids = _matching_cohorts(space, wanted)
    turns: QuerySet[Any, Any] = _in_any_cohort(space, wanted)
    if columns:
        turns = turns.values_list(*columns, named=True)
    # A conversation's index narrows the search more than a cohort's does.
    if (
        isinstance(cohort_ids, list)
        and cohort_ids
        and not (wanted.conversation_key or wanted.in_conversations)
    ):
        return page_of_cohorts(space, turns, cohort_ids, order, cursor, limit)
    return paginate(_in_cohorts(turns, cohort_ids), order, cursor, limit)


def neighbours(space: Space, wanted: TurnFilter, turn: Turn) -> tuple[Turn | None, Turn | None]:
    """The matching turns just newer and just older than this one."""
    newer, older = (
        next(iter(_page(space, wanted, order, cursor_at(turn, order), limit=1).items), None)
        for order in (OLDEST_FIRST, NEWEST_FIRST)
    )
    return newer, older


def relatives(space: Space, turn: Turn, most: int = 1000) -> tuple[Turn | None, list[Turn], int]:
    """The turn that opened this one, if it is still here, the first of those that it opened, and their number."""
    parent = live_turn(space, turn.parent_turn_id) if turn.parent_turn_id else None
    # The second condition repeats that of the partial index, so that the database can use the index.
    children = live_turns(space).filter(parent_turn_id=turn.turn_id, parent_turn_id__gt="")
    # This sorts in Python. With ORDER BY, the database may scan the whole space by time instead of using that
    # index.
    shown = list(children.select_related("cohort")[:most])
    count = len(shown)
    if count == most:
        in_order = [row for _started_at, row in sorted(children.values_list("started_at", "id"))]
        shown, count = (
            list(Turn.objects.filter(id__in=in_order[:most]).select_related("cohort")),
            len(in_order),
        )
    return parent, sorted(shown, key=lambda child: (child.started_at, child.id)), count


def names_in_use(space: Space) -> tuple[list[str], list[str]]:
    """Returns the agents and the models that this space has seen: the first `MOST_NAMES` of each."""
    agents, models = (
        space.cohorts.exclude(**{column: ""})
        .values_list(column, flat=True)
        .distinct()
        .order_by(Lower(column))
        for column in ("agent", "model")
    )
    return list(agents[:MOST_NAMES]), list(models[:MOST_NAMES])


def locate(space: Space, sender_id: str) -> Turn | Conversation | None:
    """What an id from the sender's own systems names: a turn, a conversation or a task."""
    if turn := live_turn(space, sender_id):
        return turn
    keys = with_aliases([conversation_key(space, sender_id), task_key(space, sender_id)])
    return space.conversations.filter(id__in=keys).order_by("kind").first()


def _matching_cohorts(space: Space, wanted: TurnFilter) -> CohortIds | None:
    """Returns the ids of the matching cohorts, or None if the filter does not concern cohorts."""
    names = ("source_id", "content_mode", "kind", "fidelity")
    facts = {name: value for name in names if (value := getattr(wanted, name))}
    facts |= {f"source__{name}": value for name in ("vendor", "channel") if (value := getattr(wanted, name))}
    if wanted.level:
        facts["is_sub_turn"] = wanted.level == "sub"
    if wanted.agent == OTHER_AGENTS:
        facts["agent"] = OTHER_AGENTS
    if not (facts or _names(wanted) or wanted.flags or wanted.blocker):
        return None
    cohorts = space.cohorts.filter(**facts)
    for column, name in _names(wanted).items():
        has_one = Exists(Turn.objects.filter(_has_own(column, name), cohort=OuterRef("id")))
        cohorts = cohorts.filter(Q(**{column: name}) | Q(build_hash="") & has_one)
    for flag in wanted.flags:
        cohorts = cohorts.filter(flag_set__contains=f",{flag},")
    if wanted.blocker:
        is_wanted = partial(_has_blocker, wanted.blocker)
        cohorts = cohorts.filter(where_blockers(cohorts, space.recording.required_pins, is_wanted))
    return ids_of(cohorts)


def _names(wanted: TurnFilter) -> dict[str, str]:
    """The parts of the filter that a turn in a summary answers for itself."""
    agent = "" if wanted.agent == OTHER_AGENTS else wanted.agent
    names = {"agent": agent, "model": wanted.model, "build_hash": wanted.build_hash}
    return {column: name for column, name in names.items() if name}


def _has_own(column: str, name: str) -> Q:
    return Q(**{f"own_{column}": name}, own_build__gt="")


def _has_blocker(wanted: str, blockers: list[Blocker]) -> bool:
    verdict = "any" if faults_among(blockers) else "" if blockers else "none"
    return wanted in (*(blocker.reason for blocker in blockers), verdict)
