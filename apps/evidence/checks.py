"""Runs checks, and remembers what each day's last one found."""

import logging
from datetime import date, timedelta
from uuid import UUID

import msgspec
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from apps.audit.models import Chain
from apps.core.days import day_of
from apps.evidence.models import DayCheck, Seal
from apps.evidence.parts import PARTS
from apps.evidence.selectors import leaf_runs
from apps.evidence.verification.days import verify_day
from apps.evidence.verification.report import DayReport

logger = logging.getLogger(__name__)

# A day with more kept turns, or more messages, than this is never opened while a request waits.
MOST_TURNS_AT_ONCE = 4096
RECHECK_AFTER = timedelta(days=7)


def check_day(chain_id: UUID, day: date) -> DayReport:
    report = verify_day(chain_id, day)
    found = {
        "requested": False,
        "checked_at": timezone.now(),
        "of_seal": report.sealed is not None,
        "break_count": report.break_count,
        "breaks": msgspec.to_builtins(report.breaks),
        "counts": {"receipts": report.receipts["count"], **report.counts},
    }
    DayCheck.objects.update_or_create(chain_id=chain_id, day=day, defaults=found)
    return report


def check_while_waiting(chain_id: UUID, day: date) -> DayReport:
    """Checks the whole day if it is small, or else only its receipts and seal."""
    small = _is_small(chain_id, day)
    on_calendar = (
        day <= day_of(timezone.now()) and Chain.objects.filter(id=chain_id, opened_on__lte=day).exists()
    )
    return check_day(chain_id, day) if small and on_calendar else verify_day(chain_id, day, with_turns=small)


def request_check(chain_id: UUID, day: date) -> None:
    """A small day is checked at once, and a large one by a job."""
    if _is_small(chain_id, day):
        check_day(chain_id, day)
    else:
        DayCheck.objects.update_or_create(chain_id=chain_id, day=day, defaults={"requested": True})


def run_requested() -> None:
    for chain_id, day in DayCheck.objects.filter(requested=True).values_list("chain_id", "day"):
        _check_and_log(chain_id, day)


def run_routine() -> None:
    """Checks each new seal, and again the one day whose check is oldest."""
    checks = DayCheck.objects.filter(chain_id=OuterRef("chain_id"), day=OuterRef("day"))
    unchecked = Seal.objects.exclude(Exists(checks.filter(Q(of_seal=True) | Q(break_count__gt=0))))
    stale = DayCheck.objects.filter(checked_at__lt=timezone.now() - RECHECK_AFTER).order_by("checked_at")
    for days in (unchecked.order_by("-day"), stale[:1]):
        for chain_id, day in days.values_list("chain_id", "day"):
            _check_and_log(chain_id, day)


def _check_and_log(chain_id: UUID, day: date) -> None:
    if count := check_day(chain_id, day).break_count:
        logger.error(
            "The evidence of chain %s on %s has %d breaks. Run the verify command.", chain_id, day, count
        )


def _is_small(chain_id: UUID, day: date) -> bool:
    return not any(
        leaf_runs(chain_id, day, part.name).filter(position__gte=MOST_TURNS_AT_ONCE).exists()
        or part.entries(chain_id, day)[MOST_TURNS_AT_ONCE:].exists()
        for part in PARTS
    )
