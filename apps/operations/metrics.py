"""Prometheus metrics. Most are read from the database, so every web process gives the same answer."""

from collections.abc import Iterator

from django.conf import settings
from django.db.models import Max, Sum
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from apps.core.days import start_of
from apps.core.models import JobRun
from apps.evidence.models import Seal
from apps.evidence.sealing import ONE_DAY
from apps.evidence.selectors import unstamped_seals
from apps.operations.health import database_answers
from apps.operations.spool import spool_state
from apps.spaces.models import Refusal, Space
from apps.turns.models import DailyTotal


class ConsoleCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        reachable = database_answers()
        yield GaugeMetricFamily("niadra_database_up", "Whether the database answers.", int(reachable))
        yield from _spool()
        if reachable:
            yield from _intake()
            yield from _jobs()


def _spool() -> Iterator[Metric]:
    """Describes the spool on this machine only."""
    state = spool_state()
    yield GaugeMetricFamily("niadra_spool_files", "Batches that wait for the database.", state.files)
    yield GaugeMetricFamily("niadra_spool_bytes", "Their size.", state.bytes)
    yield GaugeMetricFamily("niadra_spool_age_seconds", "How long the oldest has waited.", state.oldest_age)
    yield GaugeMetricFamily("niadra_spool_unreadable_files", "Batches that would not open.", state.unreadable)
    yield CounterMetricFamily(
        "niadra_spool_discarded", "Turns dropped for a revocation or erasure.", state.discarded
    )


def _intake() -> Iterator[Metric]:
    turns = CounterMetricFamily("niadra_turns", "Turns accepted.", labels=["space", "source_id"])
    for *labels, count in DailyTotal.objects.values_list("cohort__space__slug", "cohort__source_id").annotate(
        Sum("turns")
    ):
        turns.add_metric(list(map(str, labels)), count)
    yield turns

    refusals = CounterMetricFamily(
        "niadra_refusals", "Items and batches refused.", labels=["space", "source_id", "code"]
    )
    for *labels, count in Refusal.objects.values_list("source__space__slug", "source_id", "code").annotate(
        Sum("count")
    ):
        refusals.add_metric(list(map(str, labels)), count)
    yield refusals


def _jobs() -> Iterator[Metric]:
    now = timezone.now()
    jobs = GaugeMetricFamily("niadra_job_age_seconds", "Since each job last finished.", labels=["job"])
    for run in JobRun.objects.order_by("name"):
        jobs.add_metric(
            [run.name.removeprefix("apps.").replace(".tasks.", ".")], (now - run.finished_at).total_seconds()
        )
    yield jobs

    seals = GaugeMetricFamily(
        "niadra_seal_age_seconds", "Since the end of the last sealed day.", labels=["space"]
    )
    slugs = dict(Space.objects.values_list("id", "slug"))
    for chain_id, day in Seal.objects.values_list("chain_id").annotate(Max("day")):
        seals.add_metric([slugs.get(chain_id, "")], (now - start_of(day + ONE_DAY)).total_seconds())
    yield seals
    if settings.TSA_URL:
        yield GaugeMetricFamily(
            "niadra_unstamped_seals", "Seals that wait for a time stamp.", unstamped_seals().count()
        )
