"""A month of one chain's days, and the state of each."""

from calendar import Calendar
from dataclasses import dataclass
from datetime import date
from typing import Any

import msgspec
from django.conf import settings
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.audit.models import Chain
from apps.core.days import day_of
from apps.evidence.models import DayCheck, Seal
from apps.evidence.parts import PARTS
from apps.evidence.selectors import check_stamps, seals_of, signed_facts
from apps.evidence.stamps import StampCheck, due_by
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
STAMP_DUE = State(_("Due"), "", "stamp", _("It is stamped a minute or so after it is sealed."))
STAMP_STATES = {
    "on_time": State(
        _("Stamped"),
        "success",
        "stamp",
        _("An outside authority saw the seal within an hour of the day's end."),
    ),
    "late": State(
        _("Late"),
        "warning",
        "stamp",
        _("The authority saw it later, and vouches for it only from then."),
    ),
    "missing": State(_("No stamp"), "warning", "stamp", _("Only this console's key vouches for its date.")),
}


@dataclass(frozen=True)
class Day:
    day: date
    # None before the chain began, and after today.
    state: State | None
    seal: Seal | None
    facts: dict[str, Any] | None
    check: DayCheck | None
    # None unless it has a genuine seal.
    stamp: StampCheck | None

    @property
    def stamp_state(self) -> State | None:
        """For the calendar, which says nothing of stamps where no authority is configured."""
        if not (self.stamp and settings.TSA_CERTIFICATES):
            return None
        is_awaited = self.stamp.state == "missing" and timezone.now() <= due_by(self.day)
        return STAMP_DUE if is_awaited else STAMP_STATES.get(self.stamp.state)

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
    stamps = check_stamps(chain.id, list(seals.values()))
    return [_describe(chain, day, seals.get(day), checks.get(day), stamps.get(day)) for day in days]


def weeks_of(chain: Chain, month: date) -> list[list[Day | None]]:
    weeks = Calendar().monthdatescalendar(month.year, month.month)
    own = [day for week in weeks for day in week if day.month == month.month]
    described = dict(zip(own, describe_days(chain, own), strict=True))
    return [[described.get(day) for day in week] for week in weeks]


def _describe(
    chain: Chain, day: date, seal: Seal | None, check: DayCheck | None, stamp: StampCheck | None
) -> Day:
    today, facts = day_of(timezone.now()), signed_facts(seal) if seal else None
    was_sealed = chain.sealed_through and chain.opened_on <= day <= chain.sealed_through
    state: State | None = None
    has_false_stamp = stamp and stamp.state == "invalid"
    if (check and check.break_count) or has_false_stamp or (not facts and (seal or was_sealed)):
        state = BROKEN
    elif facts:
        state = VERIFIED if check and check.of_seal else SEALED
    elif chain.opened_on <= day <= today:
        state = OPEN if day == today else DUE
    return Day(day, state, seal, facts, check, stamp if facts else None)
