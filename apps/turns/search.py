"""Finds turns by their facts. Nothing here decrypts."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db.models import QuerySet

from apps.conversations.selectors import belonging_to, with_aliases
from apps.core.paging import Page, paginate
from apps.spaces.models import Space
from apps.turns.cohorts import blockers_of
from apps.turns.models import Turn
from apps.turns.retention import live_turns

NEWEST_FIRST = ("-started_at", "-id")


@dataclass(frozen=True)
class TurnFilter:
    """An empty member does not narrow."""

    source_id: UUID | None = None
    agent: str = ""
    flags: Collection[str] = ()
    content_mode: str = ""
    kind: str = ""
    fidelity: str = ""
    model: str = ""
    # A blocker's reason, "any" for a turn with one, or "none" for a replayable turn.
    blocker: str = ""
    tier: str = ""
    conversation_key: UUID | None = None
    since: datetime | None = None
    until: datetime | None = None


def matching_turns(space: Space, wanted: TurnFilter) -> QuerySet[Turn]:
    turns = live_turns(space)
    if (cohort_ids := _matching_cohorts(space, wanted)) is not None:
        turns = turns.filter(cohort_id__in=cohort_ids)
    if wanted.conversation_key:
        turns = turns.filter(belonging_to(with_aliases([wanted.conversation_key])))
    if wanted.tier:
        turns = turns.filter(kept_since__isnull=wanted.tier == "short")
    if wanted.since:
        turns = turns.filter(started_at__gte=wanted.since)
    if wanted.until:
        turns = turns.filter(started_at__lt=wanted.until)
    return turns


def search_turns(space: Space, wanted: TurnFilter, cursor: str | None = None, limit: int = 50) -> Page[Turn]:
    return paginate(matching_turns(space, wanted).prefetch_related("cohort"), NEWEST_FIRST, cursor, limit)


def _matching_cohorts(space: Space, wanted: TurnFilter) -> list[int] | None:
    """None when the filter says nothing of them. The planner needs the ids to tell rare from common."""
    names = ("source_id", "agent", "content_mode", "kind", "fidelity", "model")
    facts = {name: value for name in names if (value := getattr(wanted, name))}
    if not (facts or wanted.flags or wanted.blocker):
        return None
    cohorts = space.cohorts.filter(**facts).defer("build")
    for flag in wanted.flags:
        cohorts = cohorts.filter(flag_set__contains=f",{flag},")
    if not wanted.blocker:
        return list(cohorts.values_list("id", flat=True))

    matching = []
    for cohort in cohorts:
        reasons = {blocker.reason for blocker in blockers_of(cohort, space.recording.required_pins)}
        if wanted.blocker in (*reasons, "any" if reasons else "none"):
            matching.append(cohort.id)
    return matching
