"""Follows which build each agent runs, in rows that outlive the turns.

A stint is a stretch of time in which one build kept recording turns. A switch is the moment that another build
takes over: when its stint begins, or when a build that ran beside it stops. A rollback therefore makes two
switches, and a gradual rollout makes one. Turns may be read in any order, and more than once.
"""

from collections import Counter, defaultdict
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
from apps.turns.storage.variety import MOST_BUILDS

# A build that records nothing for longer than this has stopped.
GAP = timedelta(minutes=15)
BATCH = 5000
# Each agent costs several queries, so a batch also ends at this many agents.
BATCH_AGENTS = 50
# A request reads new turns itself only when no more than this many wait.
MOST_FOR_A_REQUEST = 500

_Sighting = tuple[datetime, Cohort]


def catch_up() -> None:
    """Reads the turns that arrived since the job last ran, so that a request sees them. A backlog is left to the job."""
    position = _scan().read_through
    if 0 < Turn.objects.filter(id__gt=position)[: MOST_FOR_A_REQUEST + 1].count() <= MOST_FOR_A_REQUEST:
        _read_batch(position, MOST_FOR_A_REQUEST)


def follow_builds() -> None:
    """Reads every new turn. It starts two runs back, to find rows that were committed out of order."""
    scan = _scan()
    position, more = scan.settled_through, Turn.objects.filter(id__gt=scan.settled_through).exists()
    if not more:
        return
    size = BATCH
    while more:
        position, read, more = _read_batch(position, size)
        # When batches end early for their many agents, fetching a full one each time would be wasted.
        size = min(2 * read, BATCH)
    BuildScan.objects.update(settled_through=scan.last_run_through, last_run_through=position)


def _scan() -> BuildScan:
    return BuildScan.objects.get_or_create(id=1)[0]


@transaction.atomic
def _read_batch(after: int, size: int) -> tuple[int, int, bool]:
    """Returns the last row read, how many were read, and whether more may follow. Reading again changes nothing."""
    lock("builds")
    turns = Turn.objects.filter(id__gt=after).order_by("id")
    rows = list(turns.values_list("id", "cohort_id", "started_at", "arrived_at")[:size])
    # The SDK pins a sub-turn's model by itself. That is a part of the outer turn's build, not another build.
    unpinned = Q(build="{}") | Q(is_sub_turn=True, fidelity="gold", pin_set=",model,")
    cohorts = Cohort.objects.exclude(unpinned).defer("build").in_bulk({row[1] for row in rows})
    by_agent: dict[tuple[UUID, str], list[_Sighting]] = defaultdict(list)
    last, read = after, 0
    for row_id, cohort_id, started_at, arrived_at in rows:
        # Intake corrects such dates, but did not before 0.3.0.
        if (cohort := cohorts.get(cohort_id)) and is_plausible(started_at, arrived_at):
            if len(by_agent) == BATCH_AGENTS and (cohort.source_id, cohort.agent) not in by_agent:
                break
            by_agent[cohort.source_id, cohort.agent].append((started_at, cohort))
        last, read = row_id, read + 1
    for sightings in by_agent.values():
        if followed := _within_limit(sorted(sightings, key=lambda sighting: sighting[0])):
            _follow(followed)

    BuildScan.objects.filter(read_through__lt=last).update(read_through=last)
    return last, read, read < len(rows) or read == size


def _within_limit(sightings: list[_Sighting]) -> list[_Sighting]:
    """Leaves out the builds that come after an agent's first `MOST_BUILDS` in an hour of the clock."""
    (earliest, example), (latest, _cohort) = sightings[0], sightings[-1]
    stints = Stint.objects.filter(
        source_id=example.source_id,
        agent=example.agent,
        last_at__gte=_hour_of(earliest) - GAP,
        first_at__lt=_hour_of(latest) + timedelta(hours=1),
    )
    begun: Counter[datetime] = Counter()
    known = set()
    for first_at, build_hash in stints.values_list("first_at", "build_hash"):
        begun[_hour_of(first_at)] += 1
        known.add(build_hash)
    for at, cohort in sightings:
        if cohort.build_hash not in known and begun[_hour_of(at)] < MOST_BUILDS:
            begun[_hour_of(at)] += 1
            known.add(cohort.build_hash)
    return [(at, cohort) for at, cohort in sightings if cohort.build_hash in known]


def _hour_of(at: datetime) -> datetime:
    return at.replace(minute=0, second=0, microsecond=0)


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
    """Yields each build's runs of turns that have no gap, as one of its cohorts, the first time and the last."""
    running: dict[str, tuple[Cohort, datetime, datetime]] = {}
    for at, cohort in sightings:
        _cohort, first_at, last_at = stretch = running.get(cohort.build_hash, (cohort, at, at))
        if at - last_at > GAP:
            yield stretch
            first_at = at
        running[cohort.build_hash] = (cohort, first_at, at)
    yield from running.values()


def _merged(stints: list[Stint]) -> list[Stint]:
    """Joins the stints of one build that have no gap between them. Returns them in the order that they began."""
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
    """Yields each moment that a stint may take over, that stint, and the stint whose end is the cause, if any.

    It also sets `succeeded_at` on the stints that ended.
    """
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
