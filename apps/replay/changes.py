"""The change log: the pins of each agent, and the documents of the space."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import Min, QuerySet

from apps.core.crypto.canonical import digest
from apps.core.db.paging import Page
from apps.core.errors import Invalid
from apps.replay.builds import catch_up
from apps.replay.models import Switch
from apps.replay.pins import ChangeKind, PinChange, pin_changes
from apps.spaces import documents
from apps.spaces.models import Space

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class Change:
    at: datetime
    kind: ChangeKind
    name: str | None
    before: str | None
    after: str | None
    # It went back to a build, or a document, that had been in force before.
    rollback: bool
    agent: str | None = None
    source_id: UUID | None = None
    diff_id: UUID | None = None


@dataclass(frozen=True)
class SettingChange:
    at: datetime
    document_type: str
    # As JSON, with defaults filled in.
    before: Any
    after: Any
    rollback: bool
    diff_id: UUID


def list_changes(
    space: Space, agent: str | None = None, cursor: str | None = None, limit: int = 50
) -> Page[Change]:
    """Newest first. A document's change shows under every agent."""
    until, skipped = _position(cursor) if cursor else (None, 0)
    switches = switches_of(space)
    if agent:
        switches = switches.filter(agent=agent)
    if until:
        switches = switches.filter(at__lte=until)
    changes = build_changes(list(switches[: skipped + limit + 1])) + [
        Change(
            one.at,
            "config",
            one.document_type,
            digest(one.before),
            digest(one.after),
            one.rollback,
            diff_id=one.diff_id,
        )
        for one in setting_changes(space, until)
    ]
    changes.sort(key=lambda change: change.at, reverse=True)

    end = skipped + limit
    if len(changes) <= end:
        return Page(changes[skipped:], None)
    last = changes[end - 1].at
    # One switch changes several pins at one moment, so a cursor also counts how many of those are behind it.
    behind = sum(change.at == last for change in changes[:end])
    return Page(changes[skipped:end], f"{(last - _EPOCH) // _MICROSECOND}_{behind}")


def switches_of(space: Space) -> QuerySet[Switch]:
    """Newest first, including those in turns that arrived since the job last ran."""
    catch_up()
    return followed_switches(space)


def followed_switches(space: Space) -> QuerySet[Switch]:
    """Newest first, as far as the job has followed them. An agent's first build is not a switch."""
    switches = space.switches.filter(before__isnull=False).select_related("before", "after")
    return switches.order_by("-at", "source_id", "agent", "-id")


def rollbacks_among(switches: Sequence[Switch]) -> set[Switch]:
    """Those that went back to a build which their agent had run before."""
    same_builds = Switch.objects.filter(
        source_id__in={switch.source_id for switch in switches},
        after__build_hash__in={switch.after.build_hash for switch in switches},
    )
    first_runs = same_builds.values_list("source_id", "agent", "after__build_hash").annotate(Min("at"))
    first_at = {row[:-1]: row[-1] for row in first_runs}
    return {
        one
        for one in switches
        if first_at.get((one.source_id, one.agent, one.after.build_hash), one.at) < one.at
    }


def pins_changed_by(switch: Switch) -> list[PinChange]:
    assert switch.before, "`followed_switches` leaves out an agent's first build"
    return pin_changes(switch.before.pins, switch.after.pins)


def build_changes(switches: Sequence[Switch]) -> list[Change]:
    rollbacks = rollbacks_among(switches)
    return [
        Change(
            switch.at,
            pin.kind,
            pin.name,
            pin.before,
            pin.after,
            switch in rollbacks,
            switch.agent,
            switch.source_id,
        )
        for switch in switches
        for pin in pins_changed_by(switch)
    ]


def setting_changes(space: Space, until: datetime | None = None) -> list[SettingChange]:
    """Newest first."""
    histories = {name: [documents.as_json(documents.parse(name, None))] for name in documents.SHAPES}
    versions = space.document_versions.order_by("version")
    changes = []
    for version in versions.filter(created_at__lte=until) if until else versions:
        history = histories[version.type]
        if version.body != history[-1]:
            rollback = version.body in history
            changes.append(
                SettingChange(
                    version.created_at, version.type, history[-1], version.body, rollback, version.diff_id
                )
            )
            history.append(version.body)
    return changes[::-1]


def _position(cursor: str) -> tuple[datetime, int]:
    try:
        microseconds, behind = map(int, cursor.split("_"))
        if not 0 <= behind <= 100_000:
            raise ValueError
        return _EPOCH + microseconds * _MICROSECOND, behind
    except (ValueError, OverflowError):
        raise Invalid("cursor", "not one that this list gave") from None
