"""Follows which build each agent runs, in rows that outlive the turns.

A stint is a stretch of time in which one build kept recording turns. A switch is the moment that another build
takes over: when its stint begins, or when a build that ran beside it stops. A rollback therefore makes two
switches, and a gradual rollout makes one. Turns may be read in any order, and more than once.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from operator import attrgetter
from uuid import UUID

from django.db import transaction
from django.db.models import Min, Q

from apps.core.db.locks import lock
from apps.replay.models import BuildScan, Stint, Switch
from apps.turns.models import Cohort, Turn
from apps.turns.records.dating import is_plausible

# A build that records nothing for longer than this has stopped.
GAP = timedelta(minutes=15)
BATCH = 5000

_Sighting = tuple[datetime, Cohort]


def catch_up() -> None:
    """For a reader: takes in one batch of what arrived since the job last ran."""
    position = _scan().read_through
    if Turn.objects.filter(id__gt=position).exists():
        _read_batch(position)


def follow_builds() -> None:
    """For the job: reads to the end, starting far enough back to find rows that committed late."""
    scan = _scan()
    position, more = scan.settled_through, Turn.objects.filter(id__gt=scan.settled_through).exists()
    if not more:
        return
    while more:
        position, more = _read_batch(position)
    BuildScan.objects.update(settled_through=scan.last_run_through, last_run_through=position)


def _scan() -> BuildScan:
    return BuildScan.objects.get_or_create(id=1)[0]


@transaction.atomic
def _read_batch(after: int) -> tuple[int, bool]:
    """Returns the last row read, and whether more may follow. Reading a row again changes nothing."""
    lock("builds")
    turns = Turn.objects.filter(id__gt=after).order_by("id")
    rows = list(turns.values_list("id", "cohort_id", "started_at", "arrived_at")[:BATCH])
    # The SDK pins a sub-turn's model by itself. That is a part of the outer turn's build, not another build.
    unpinned = Q(build="{}") | Q(is_sub_turn=True, fidelity="gold", pin_set=",model,")
    cohorts = Cohort.objects.exclude(unpinned).defer("build").in_bulk({row[1] for row in rows})
    by_agent: dict[tuple[UUID, str], list[_Sighting]] = defaultdict(list)
    for _id, cohort_id, started_at, arrived_at in rows:
        # Intake corrects such dates, but did not before 0.3.0.
        if (cohort := cohorts.get(cohort_id)) and is_plausible(started_at, arrived_at):
            by_agent[cohort.source_id, cohort.agent].append((started_at, cohort))
    for sightings in by_agent.values():
        _follow(sorted(sightings, key=lambda sighting: sighting[0]))

    last = rows[-1][0] if rows else after
    BuildScan.objects.filter(read_through__lt=last).update(read_through=last)
    return last, len(rows) == BATCH


def _follow(sightings: list[_Sighting]) -> None:
    """Adds one agent's turns, oldest first, and works its switches out again from where they could differ."""
    earliest, example = sightings[0]
    agent = {"source_id": example.source_id, "agent": example.agent}
    since = earliest - GAP
    stored = Stint.objects.filter(**agent, last_at__gte=since - GAP)
    seen = [
        Stint(**agent, build_hash=one.build_hash, cohort_id=one.id, first_at=first_at, last_at=last_at)
        for one, first_at, last_at in _stretches(sightings)
    ]
    stints = _merged([*stored, *seen])
    takeovers = sorted(_takeovers(stints, earliest), key=lambda takeover: takeover[0])
    stored.delete()
    Stint.objects.bulk_create(stints)

    switches = Switch.objects.filter(**agent)
    switches.filter(at__gte=since).delete()
    last = switches.select_related("after").order_by("at", "id").last()
    cohort_id, build = (last.after_id, last.after.build_hash) if last else (None, "")
    fresh = []
    for at, stint, ended in takeovers:
        if at >= since and stint.build_hash != build and (ended is None or ended.build_hash == build):
            fresh.append(
                Switch(
                    **agent, space_id=example.space_id, at=at, before_id=cohort_id, after_id=stint.cohort_id
                )
            )
            cohort_id, build = stint.cohort_id, stint.build_hash
    Switch.objects.bulk_create(fresh)


def _stretches(sightings: list[_Sighting]) -> Iterator[tuple[Cohort, datetime, datetime]]:
    """Each build's runs of turns with no gap, as (a cohort, first, last)."""
    running: dict[str, tuple[Cohort, datetime, datetime]] = {}
    for at, cohort in sightings:
        _cohort, first_at, last_at = stretch = running.get(cohort.build_hash, (cohort, at, at))
        if at - last_at > GAP:
            yield stretch
            first_at = at
        running[cohort.build_hash] = (cohort, first_at, at)
    yield from running.values()


def _merged(stints: list[Stint]) -> list[Stint]:
    """In the order that they began."""
    merged: list[Stint] = []
    latest: dict[str, Stint] = {}
    for stint in sorted(stints, key=attrgetter("first_at", "build_hash")):
        same = latest.get(stint.build_hash)
        if not same or stint.first_at - same.last_at > GAP:
            latest[stint.build_hash] = stint
            merged.append(stint)
        elif stint.last_at > same.last_at or (stint.last_at == same.last_at and stint.succeeded_at):
            same.last_at, same.succeeded_at = stint.last_at, stint.succeeded_at
    return merged


def _takeovers(stints: list[Stint], earliest: datetime) -> Iterator[tuple[datetime, Stint, Stint | None]]:
    """As (when, the stint that takes over, the one that must have been in front). Sets `succeeded_at`."""
    running: list[Stint] = []
    for stint in stints:
        yield stint.first_at, stint, None
        running = [other for other in running if other.last_at > stint.first_at]
        if heir := next((other for other in reversed(running) if other.last_at > stint.last_at), None):
            if not stint.succeeded_at or stint.succeeded_at > earliest:
                stint.succeeded_at = _next_turn_of(heir, stint)
            yield stint.succeeded_at, heir, stint
        running.append(stint)


def _next_turn_of(heir: Stint, ended: Stint) -> datetime:
    cohorts = Cohort.objects.filter(source_id=heir.source_id, agent=heir.agent, build_hash=heir.build_hash)
    bound = min(ended.succeeded_at or heir.last_at, heir.last_at, ended.last_at + GAP)
    following = Turn.objects.filter(cohort__in=cohorts, started_at__gt=ended.last_at, started_at__lte=bound)
    return following.aggregate(first=Min("started_at"))["first"] or bound
