"""A month of one chain's days, and the state of each."""

from calendar import Calendar
from dataclasses import dataclass
from datetime import date
from typing import Any

import msgspec
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.audit.models import Chain
from apps.core.days import day_of
from apps.evidence.models import DayCheck, Seal
from apps.evidence.parts import PARTS
from apps.evidence.selectors import seals_of, signed_facts
from apps.evidence.verification.report import Break, counter_of


@dataclass(frozen=True)
class State:
    label: Any
    tone: str
    icon: str
    meaning: Any


OPEN = State(_("Open"), "", "circle-dashed", _("It is sealed a few minutes after midnight UTC."))
DUE = State(
    _("Seal due"),
    "warning",
    "clock",
    _("The day has ended and has no seal yet. If this lasts, check that the jobs are running."),
)
SEALED = State(_("Sealed"), "accent", "lock", _("It is signed, and has not been checked since."))
VERIFIED = State(
    _("Verified"), "success", "shield-check", _("The last check found everything as it was sealed.")
)
BROKEN = State(_("Broken"), "danger", "shield-x", _("Something was changed outside the console."))


@dataclass(frozen=True)
class Day:
    day: date
    # None before the chain began, and after today.
    state: State | None
    seal: Seal | None
    facts: dict[str, Any] | None
    check: DayCheck | None

    @property
    def breaks(self) -> list[Break]:
        return msgspec.convert(self.check.breaks, list[Break]) if self.check else []

    @property
    def removed(self) -> int:
        return self._turns_and_messages("removed")

    @property
    def rewritten(self) -> int:
        return self._turns_and_messages("rewritten")

    def _turns_and_messages(self, state: str) -> int:
        counts = self.check.counts if self.check else {}
        return sum(counts.get(counter_of(part, state), 0) for part in PARTS)


def describe_days(chain: Chain, days: list[date]) -> list[Day]:
    seals = {seal.day: seal for seal in seals_of(chain.id).filter(day__in=days)}
    checks = {check.day: check for check in DayCheck.objects.filter(chain_id=chain.id, day__in=days)}
    return [_describe(chain, day, seals.get(day), checks.get(day)) for day in days]


def weeks_of(chain: Chain, month: date) -> list[list[Day | None]]:
    weeks = Calendar().monthdatescalendar(month.year, month.month)
    own = [day for week in weeks for day in week if day.month == month.month]
    described = dict(zip(own, describe_days(chain, own), strict=True))
    return [[described.get(day) for day in week] for week in weeks]


def _describe(chain: Chain, day: date, seal: Seal | None, check: DayCheck | None) -> Day:
    today, facts = day_of(timezone.now()), signed_facts(seal) if seal else None
    was_sealed = chain.sealed_through and chain.opened_on <= day <= chain.sealed_through
    state: State | None = None
    if (check and check.break_count) or (not facts and (seal or was_sealed)):
        state = BROKEN
    elif facts:
        state = VERIFIED if check and check.of_seal else SEALED
    elif chain.opened_on <= day <= today:
        state = OPEN if day == today else DUE
    return Day(day, state, seal, facts, check)
