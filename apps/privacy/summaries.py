"""Replaces builds and names that changed on nearly every turn with a summary, once their turns are gone.

Only days that passed a limit of `turns.storage.variety` are touched. On those, a value is rare if its share of the
day is below one in that limit, so no more than the limit can stay. Every sum of the day stays the same.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping
from datetime import date, timedelta
from typing import Any, TypeVar
from uuid import UUID

from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.core.chunks import in_chunks
from apps.core.days import day_of, start_of
from apps.core.db import bulk
from apps.core.db.locks import lock
from apps.measurement.pricing import rates_of
from apps.measurement.settling import settle
from apps.privacy.batches import BATCH, locked_batch
from apps.privacy.models import RetiredCohort
from apps.replay.models import Stint, Switch
from apps.scores.models import DailyScore, Score
from apps.spaces.documents import SHORT_TIER
from apps.spaces.models import Space
from apps.turns.models import (
    Cohort,
    DailyOmission,
    DailyTokens,
    DailyTotal,
    IndexEntry,
    RecentTokens,
    RecentTotal,
    Turn,
)
from apps.turns.records.usage import Usage
from apps.turns.storage.totals import merge_totals
from apps.turns.storage.variety import MOST_BUILDS, MOST_NAMES, OTHER_AGENTS, OTHER_MODELS, summary_of

K = TypeVar("K", bound=Hashable)

_TOTALS = (DailyTotal, DailyTokens, RecentTotal, RecentTokens, DailyOmission)
# The model and the build hash of a summary.
_NO_BUILD = ("", "")


def summarise_rare_values(space: Space) -> None:
    settle(space.id)
    expired = {"cohort__space": space, "day__lte": day_of(timezone.now() - SHORT_TIER)}
    totals = DailyTotal.objects.filter(**expired)
    for source_id, day in _crowded_days(totals, MOST_BUILDS, Q(cohort__build_hash="")):
        agents = _rare_cohorts(totals.filter(cohort__source_id=source_id, day=day))
        for ids in in_chunks(list(agents), BATCH):
            with locked_batch(space.id):
                _summarise(space, day, {cohort_id: agents[cohort_id] for cohort_id in ids})

    tokens = DailyTokens.objects.filter(**expired)
    for source_id, day in _crowded_days(tokens, MOST_NAMES, Q(model=OTHER_MODELS)):
        for table in (RecentTokens, DailyTokens):
            _summarise_models(space, day, table.objects.filter(cohort__source_id=source_id, day=day))


def _crowded_days(rows: QuerySet, most: int, is_summary: Q) -> list[tuple[UUID, date]]:
    """Returns the days, by source, that have enough rows to pass a limit, or that are partly summarised."""
    days = rows.values("cohort__source_id", "day").annotate(
        summaries=Count("id", filter=is_summary), others=Count("id", filter=~is_summary)
    )
    crowded = days.filter(Q(others__gt=most) | Q(summaries__gt=0, others__gt=0))
    return [(row["cohort__source_id"], row["day"]) for row in crowded]


def _rare(counts: Counter[K], most: int, summary: K) -> set[K]:
    """A day's turns expire over many sweeps, so a day that has a summary still counts as over the limit."""
    if len(counts) <= most and summary not in counts:
        return set()
    total = counts.total()
    return {value for value, count in counts.items() if count * most < total} - {summary}


def _rare_cohorts(day_of_totals: QuerySet[DailyTotal]) -> dict[int, str]:
    """Returns those that have no turn left, each with the agent name that its summary gets."""
    rows = list(
        day_of_totals.annotate(in_use=Exists(Turn.objects.filter(cohort=OuterRef("cohort")))).values_list(
            "cohort_id", "in_use", "turns", "cohort__agent", "cohort__model", "cohort__build_hash"
        )
    )
    builds: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for _id, _in_use, turns, agent, model, build_hash in rows:
        builds[agent][model, build_hash] += turns
    rare_builds = {agent: _rare(own, MOST_BUILDS, _NO_BUILD) for agent, own in builds.items()}
    rare_agents = _rare(
        Counter({agent: own.total() for agent, own in builds.items()}), MOST_NAMES, OTHER_AGENTS
    )
    return {
        cohort_id: OTHER_AGENTS if agent in rare_agents else agent
        for cohort_id, in_use, _turns, agent, model, build_hash in rows
        if not in_use and (agent in rare_agents or (model, build_hash) in rare_builds[agent])
    }


def _summarise(space: Space, day: date, agents: Mapping[int, str]) -> None:
    # The job that follows builds must not point a new row at a cohort that is being deleted.
    lock("builds")
    summaries = {cohort.id: summary_of(cohort, agents[cohort.id]) for cohort in _unused(space, agents)}
    bulk.insert_new(Cohort, [summary._asdict() for summary in sorted(set(summaries.values()))])
    for model in _TOTALS:
        merge_totals(
            model.objects.filter(cohort_id__in=summaries, day=day),
            lambda row: {"cohort_id": summaries[row["cohort_id"]].id},
        )

    gone = set(summaries)
    for model in _TOTALS:
        gone -= set(model.objects.filter(cohort_id__in=summaries).values_list("cohort_id", flat=True))
    # A score may be given on a later day than its turn, so these move only when their cohort goes.
    merge_totals(
        DailyScore.objects.filter(cohort_id__in=gone),
        lambda row: {"cohort_id": summaries[row["cohort_id"]].id},
    )
    scored = space.scores.filter(cohort_id__in=gone).values_list("id", "cohort_id")
    bulk.set_each(Score, "cohort_id", {score_id: summaries[cohort_id].id for score_id, cohort_id in scored})
    Stint.objects.filter(cohort_id__in=gone).delete()
    Switch.objects.filter(Q(before_id__in=gone) | Q(after_id__in=gone)).delete()
    Cohort.objects.filter(id__in=gone).delete()


def _unused(space: Space, ids: Collection[int]) -> QuerySet[Cohort]:
    """Leaves out those that a turn, a sealed index entry or an erasure under way still needs."""
    needed = [
        Turn.objects.filter(cohort_id__in=ids).values("cohort_id"),
        IndexEntry.objects.filter(space=space, cohort_id__in=ids).values("cohort_id"),
        RetiredCohort.objects.values("cohort_id"),
        RetiredCohort.objects.values("successor_id"),
    ]
    cohorts = Cohort.objects.filter(id__in=ids)
    for needed_ids in needed:
        cohorts = cohorts.exclude(id__in=needed_ids)
    return cohorts


def _summarise_models(space: Space, day: date, day_of_tokens: QuerySet[Any]) -> None:
    """A model with a price keeps its name, because its cost is worked out from that name."""
    calls: Counter[str] = Counter()
    for model, count in day_of_tokens.values_list("model", "calls"):
        calls[model] += count
    # A turn that is rewritten takes its tokens back under the model's own name.
    counted_turns = Turn.objects.filter(
        cohort=OuterRef("cohort"), started_at__lt=start_of(day + timedelta(days=1))
    )
    settled = day_of_tokens.exclude(Exists(counted_turns))
    rare = _rare(calls, MOST_NAMES, OTHER_MODELS)
    unpriced = [
        row_id
        for row_id, *usage in settled.values_list("id", *Usage._fields)
        if usage[0] in rare and not rates_of(space.measurement.prices, Usage(*usage), day)
    ]
    for ids in in_chunks(unpriced, BATCH):
        with locked_batch(space.id):
            merge_totals(settled.filter(id__in=ids), lambda _row: {"model": OTHER_MODELS})
