"""Works out which sources would start or stop seeing whose events, if one policy replaced another."""

from collections.abc import Iterator
from datetime import datetime
from itertools import product
from uuid import UUID

from django.db.models import Count, Q
from django.utils import timezone
from msgspec import Struct

from apps.recall.grants import reachable_levels, reads_internal_notes, rules_between, same_vendor, satisfies
from apps.recall.window import start_of_history
from apps.spaces.documents import RECALLED_KINDS, Policy
from apps.spaces.models import Source, Space


class Exposure(Struct):
    """Events of one source, the author, that another source or the same one can read."""

    reader_id: UUID
    reader: str
    author_id: UUID
    author: str
    # They are different sources, and are not known to have the same vendor.
    other_vendor: bool
    with_internal_notes: bool
    min_verification: str
    kinds: list[str]
    # How many are stored now. It is an upper bound, because only decrypting an event would show that it is an
    # internal note, has no text or names several people.
    events: int


class ExposureChange(Struct):
    gained: list[Exposure]
    lost: list[Exposure]
    # The purposes in the new rules that no live source has.
    unused_purposes: list[str]


def exposure_change(space: Space, before: Policy, after: Policy) -> ExposureChange:
    sources = list(space.sources.order_by("name"))
    readers = [source for source in sources if source.purposes and not source.revoked_at]
    now = timezone.now()
    was, will_be = _sides(space, before, after, now)
    used = {purpose for reader in readers for purpose in reader.purposes}
    return ExposureChange(
        gained=list(_only_under(will_be, was, readers, sources)),
        lost=list(_only_under(was, will_be, readers, sources)),
        unused_purposes=sorted({rule.purpose for rule in after.rules} - used),
    )


class _Side(Struct):
    policy: Policy
    # The events within its `history_days`, by source and kind.
    counts: dict[tuple[UUID, str], int]


def _sides(space: Space, before: Policy, after: Policy, now: datetime) -> tuple[_Side, _Side]:
    starts = [start_of_history(space, policy, now) for policy in (before, after)]
    old, new = (Count("id", filter=_since(start)) for start in starts)
    recent = space.messages.filter(_since(min(starts)))
    rows = recent.filter(kind__in=RECALLED_KINDS).values_list("source_id", "kind").annotate(old=old, new=new)
    was, will_be = _Side(before, {}), _Side(after, {})
    for source_id, kind, old_count, new_count in rows:
        was.counts[source_id, kind], will_be.counts[source_id, kind] = old_count, new_count
    return was, will_be


def _since(start: datetime) -> Q:
    return Q(arrived_at__gt=start, occurred_at__gt=start)


def _only_under(one: _Side, other: _Side, readers: list[Source], authors: list[Source]) -> Iterator[Exposure]:
    """What `one` releases and `other` does not, or does only at a higher level or for fewer days."""
    reaches_further_back = one.policy.history_days > other.policy.history_days
    for reader, author in product(readers, authors):
        found: dict[str, Exposure] = {}
        for kind in RECALLED_KINDS:
            levels, other_levels = (
                reachable_levels(rules_between(side.policy, reader, author, kind), reader)
                for side in (one, other)
            )
            for level in sorted(levels):
                count = one.counts.get((author.id, kind), 0)
                if any(satisfies(level, minimum) for minimum in other_levels):
                    if not reaches_further_back:
                        continue
                    count -= other.counts.get((author.id, kind), 0)
                exposure = found.setdefault(level, _exposure(reader, author, level))
                exposure.kinds.append(kind)
                exposure.events += count
        yield from (exposure for exposure in found.values() if exposure.events or not author.revoked_at)


def _exposure(reader: Source, author: Source, level: str) -> Exposure:
    return Exposure(
        reader.id,
        reader.name,
        author.id,
        author.name,
        other_vendor=reader.id != author.id
        and bool(reader.vendor or author.vendor)
        and not same_vendor(reader, author),
        with_internal_notes=reads_internal_notes(reader),
        min_verification=level,
        kinds=[],
        events=0,
    )
