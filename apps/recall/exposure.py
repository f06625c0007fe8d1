"""Works out which sources would start or stop seeing whose events, if the policy or a source changed."""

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
    sources = _sources_of(space)
    readers = [source for source in sources.values() if source.purposes and not source.revoked_at]
    old_counts, new_counts = _counts(space, before, after)
    was, will_be = _Side(before, sources, old_counts), _Side(after, sources, new_counts)
    pairs = list(product((reader.id for reader in readers), sources))

    def listed(one: _Side, other: _Side) -> list[Exposure]:
        found = _only_under(one, other, pairs)
        return [each for each in found if each.events or not sources[each.author_id].revoked_at]

    used = {purpose for reader in readers for purpose in reader.purposes}
    unused = sorted({rule.purpose for rule in after.rules} - used)
    return ExposureChange(listed(will_be, was), listed(was, will_be), unused)


class SourceEdit:
    """Compares a source with edited copies of it, under the policy in force.

    Its vendor also decides who reads its own events, so it is looked at both as a reader and as an author.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._policy = source, source.space.policy
        self._sources = _sources_of(source.space) | {source.id: source}
        self._pairs = [
            (reader.id, author_id)
            for reader in self._sources.values()
            if not reader.revoked_at
            for author_id in (self._sources if reader is source else [source.id])
        ]

    def releases_more(self, edited: Source) -> bool:
        """It counts no events, so it is quick in any space."""
        return any(_only_under(self._side(edited, {}), self._side(self._source, {}), self._pairs))

    def exposure_change(self, edited: Source) -> ExposureChange:
        [counts] = _counts(self._source.space, self._policy)
        was, will_be = self._side(self._source, counts), self._side(edited, counts)
        gained, lost = _only_under(will_be, was, self._pairs), _only_under(was, will_be, self._pairs)
        return ExposureChange(list(gained), list(lost), [])

    def _side(self, source: Source, counts: "_Counts") -> "_Side":
        return _Side(self._policy, self._sources | {source.id: source}, counts)


# The events within a policy's `history_days`, by source and kind.
_Counts = dict[tuple[UUID, str], int]


class _Side(Struct):
    policy: Policy
    sources: dict[UUID, Source]
    counts: _Counts

    def levels(self, reader_id: UUID, author_id: UUID, kind: str) -> set[str]:
        reader = self.sources[reader_id]
        return reachable_levels(rules_between(self.policy, reader, self.sources[author_id], kind), reader)


def _sources_of(space: Space) -> dict[UUID, Source]:
    return {source.id: source for source in space.sources.order_by("name")}


def _counts(space: Space, *policies: Policy) -> list[_Counts]:
    now = timezone.now()
    starts = [start_of_history(space, policy, now) for policy in policies]
    totals = {f"total{number}": Count("id", filter=_since(start)) for number, start in enumerate(starts)}
    recent = space.messages.filter(_since(min(starts)), kind__in=RECALLED_KINDS)
    rows = list(recent.values_list("source_id", "kind").annotate(**totals))
    return [{(source, kind): counts[n] for source, kind, *counts in rows} for n in range(len(policies))]


def _since(start: datetime) -> Q:
    return Q(arrived_at__gt=start, occurred_at__gt=start)


def _only_under(one: _Side, other: _Side, pairs: list[tuple[UUID, UUID]]) -> Iterator[Exposure]:
    """What `one` releases and `other` does not, or only at a higher level, for fewer days or without notes."""
    reaches_further_back = one.policy.history_days > other.policy.history_days
    for reader_id, author_id in pairs:
        reader, author = one.sources[reader_id], one.sources[author_id]
        adds_notes = reads_internal_notes(reader) and not reads_internal_notes(other.sources[reader_id])
        found: dict[str, Exposure] = {}
        for kind in RECALLED_KINDS:
            other_levels = set() if adds_notes else other.levels(reader_id, author_id, kind)
            for level in sorted(one.levels(reader_id, author_id, kind)):
                count = one.counts.get((author_id, kind), 0)
                if any(satisfies(level, minimum) for minimum in other_levels):
                    if not reaches_further_back:
                        continue
                    count -= other.counts.get((author_id, kind), 0)
                exposure = found.setdefault(level, _exposure(reader, author, level))
                exposure.kinds.append(kind)
                exposure.events += count
        yield from found.values()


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
