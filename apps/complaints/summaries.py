"""What support may know of a conversation: dates, counts and flags. Nothing here decrypts."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import ceil
from typing import Any
from uuid import UUID

from django.db.models import Count, Max, Min, OuterRef, Q, Subquery
from django.utils import timezone

from apps.conversations.models import Conversation
from apps.conversations.selectors import alias_groups, belonging_to, is_held
from apps.spaces.models import Space
from apps.turns.storage.retention import (
    expiry_of,
    live_messages,
    live_turns,
    message_life,
    promotion_ends,
)

_OWNERS = ("conversation_id", "task_id")


def days_until(moment: datetime) -> int:
    """Rounded up, so that the last day is 1."""
    return max(ceil((moment - timezone.now()) / timedelta(days=1)), 0)


@dataclass
class Summary:
    """The dates, counts and flags of a conversation or task, across all of its aliases."""

    key: UUID
    kind: str
    keys: set[UUID]
    held: bool
    keeps_later_turns: bool
    promoted_at: datetime | None
    # Whether a hold keeps any of its turns or messages, if only through their task.
    partly_held: bool = False
    # These two leave sub-turns out.
    turns: int = 0
    kept_turns: int = 0
    sub_turns: int = 0
    messages: int = 0
    flags: list[str] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    _times: list[datetime] = field(default_factory=list)
    _expiries: list[datetime] = field(default_factory=list)

    @property
    def first_at(self) -> datetime:
        return min(self._times)

    @property
    def last_at(self) -> datetime:
        return max(self._times)

    @property
    def expires_at(self) -> datetime | None:
        """When its first turn or message expires. None when holds keep all of them."""
        return min(self._expiries, default=None)

    @property
    def all_held(self) -> bool:
        return self.expires_at is None

    @property
    def days_left(self) -> int | None:
        return days_until(self.expires_at) if self.expires_at else None


def summarise(space: Space, wanted: Collection[UUID]) -> dict[UUID, Summary]:
    """Summarises each of these keys that still has a turn or a message. Aliases share one summary."""
    groups = alias_groups(wanted)
    summaries: dict[UUID, Summary] = {}
    for row in space.conversations.filter(id__in=groups).order_by("id"):
        summary = summaries.get(row.id) or Summary(row.id, row.kind, groups[row.id], False, False, None)
        summary.held |= row.held
        summary.keeps_later_turns |= row.keeps_later_turns
        summary.promoted_at = summary.promoted_at or row.promoted_at
        summaries |= dict.fromkeys(summary.keys, summary)

    kept_until = _add_turns(space, summaries)
    _add_messages(space, summaries, kept_until)
    return {key: summaries[key] for key in wanted if key in summaries and summaries[key]._times}


def _joined(names: list[str], *more: str) -> list[str]:
    return sorted({*names, *more} - {""})


def _owners(summaries: dict[UUID, Summary], row: Mapping[str, Any]) -> list[Summary]:
    return [summaries[key] for key in (row["conversation_id"], row["task_id"]) if key in summaries]


def _unless_held(row: Mapping[str, Any], expiry: datetime) -> list[datetime]:
    """A row stays while its conversation or its task is held, whichever of the two was looked up."""
    return [] if row["held"] else [expiry]


def _expiry(space: Space, row: Mapping[str, Any], kept_since: datetime | None) -> datetime:
    return expiry_of(space.recording, row["arrived"], kept_since, row["complaint_at"], row["last_run_at"])


def _add_turns(space: Space, summaries: dict[UUID, Summary]) -> dict[UUID, list[datetime]]:
    """Returns when the kept turns of each conversation and task expire, which its messages wait for."""
    kept_until = defaultdict(list)
    facts = ("cohort__flag_set", "cohort__agent", "cohort__source__name", "complaint_at", "last_run_at")
    turns = live_turns(space).filter(belonging_to(list(summaries)))
    # Each turn may have been kept at a moment of its own, so grouping by that would give a row for each.
    groups = turns.values(*_OWNERS, *facts, held=is_held(space), kept=Q(kept_since__isnull=False))
    for row in groups.annotate(
        count=Count("id", filter=Q(parent_turn_id="")),
        inner=Count("id", filter=Q(parent_turn_id__gt="")),
        first=Min("started_at"),
        last=Max("started_at"),
        arrived=Min("arrived_at"),
        first_kept=Min("kept_since"),
        last_kept=Max("kept_since"),
    ):
        expiry = _expiry(space, row, row["first_kept"])
        if row["kept"]:
            for key in (row["conversation_id"], row["task_id"]):
                kept_until[key].append(_expiry(space, row, row["last_kept"]))
        for summary in _owners(summaries, row):
            summary.turns += row["count"]
            summary.sub_turns += row["inner"]
            summary.kept_turns += row["count"] if row["kept"] else 0
            summary.flags = _joined(summary.flags, *row["cohort__flag_set"].split(","))
            summary.agents = _joined(summary.agents, row["cohort__agent"])
            summary.sources = _joined(summary.sources, row["cohort__source__name"])
            summary._times += [row["first"], row["last"]]
            summary.partly_held |= bool(row["held"])
            summary._expiries += _unless_held(row, expiry)
    return kept_until


def _add_messages(
    space: Space, summaries: dict[UUID, Summary], kept_until: dict[UUID, list[datetime]]
) -> None:
    messages = live_messages(space).filter(belonging_to(list(summaries)))
    # These are subqueries because PostgreSQL may read every conversation for a join.
    owner = Conversation.objects.filter(id=OuterRef("conversation_id"))
    clocks = {name: Subquery(owner.values(name)) for name in ("promoted_at", "complaint_at")}
    groups = messages.values(*_OWNERS, "source__name", held=is_held(space), **clocks)
    for row in groups.annotate(
        count=Count("id", filter=Q(kind="message")),
        first=Min("occurred_at"),
        last=Max("occurred_at"),
        arrived=Min("arrived_at"),
    ):
        own = row["conversation_id"]
        keys = summaries[own].keys if own in summaries else {own}
        ends = [row["arrived"] + message_life(space), *(end for key in keys for end in kept_until[key])]
        ends += promotion_ends(space.recording, row["promoted_at"], row["complaint_at"])
        for summary in _owners(summaries, row):
            summary.messages += row["count"]
            summary.sources = _joined(summary.sources, row["source__name"])
            summary._times += [row["first"], row["last"]]
            summary.partly_held |= bool(row["held"])
            summary._expiries += _unless_held(row, max(ends))
