"""Checks one day of one chain. It takes no lock, and holds only a few rows at a time."""

from datetime import date
from typing import Any
from uuid import UUID

from django.utils import timezone

from apps.audit.models import Chain, Receipt
from apps.audit.selectors import receipts_on
from apps.core.days import day_of, start_of
from apps.evidence.parts import PARTS
from apps.evidence.sealing import ONE_DAY, receipt_facts
from apps.evidence.selectors import check_stamps, seals_of, signed_facts
from apps.evidence.verification.contents import check_part
from apps.evidence.verification.receipts import head_breaks, receipt_breaks
from apps.evidence.verification.report import Break, DayReport


def days_of(chain_id: UUID) -> list[date]:
    """From the chain's first day to today, and any other day that a row claims."""
    today = day_of(timezone.now())
    opened_on = Chain.objects.filter(id=chain_id).values_list("opened_on", flat=True).first() or today
    days = {opened_on + ONE_DAY * offset for offset in range((today - opened_on).days + 1)} | {today}
    days.update(seals_of(chain_id).values_list("day", flat=True))
    for part in PARTS:
        days.update(part.model.objects.filter(space_id=chain_id).values_list("day", flat=True).distinct())
    receipts = Receipt.objects.filter(chain_id=chain_id)
    strays = receipts.exclude(at__gte=start_of(opened_on), at__lt=start_of(today + ONE_DAY))
    days.update(day_of(at) for at in strays.values_list("at", flat=True).iterator())
    return sorted(days)


def verify_day(chain_id: UUID, day: date, *, with_turns: bool = True) -> DayReport:
    report = DayReport(day)
    # The seal is read first: a day that has a seal is closed, so its rows cannot grow while they are read.
    _check_seal(chain_id, report)
    for found in receipt_breaks(chain_id, day):
        report.add(found)
    _check_receipt_roots(chain_id, report)
    if day == day_of(timezone.now()):
        for found in head_breaks(chain_id):
            report.add(found)
    if with_turns:
        for part in PARTS:
            check_part(chain_id, part, report)
        report.turns_checked = True
    return report


def _check_seal(chain_id: UUID, report: DayReport) -> None:
    day, seals = report.day, seals_of(chain_id)
    chain = Chain.objects.filter(id=chain_id).first()
    if not (seal := seals.filter(day=day).first()):
        if chain and _should_have_a_seal(chain, day):
            report.add(Break("seal_missing"))
        return
    report.sealed, report.stamp = signed_facts(seal), check_stamps(chain_id, [seal])[day]
    if report.stamp.state == "invalid":
        report.add(Break("stamp_invalid"))
    if not report.sealed:
        report.add(Break("seal_invalid"))
    elif report.sealed["previous"] != seals.filter(day=day - ONE_DAY).values_list("hash", flat=True).first():
        report.add(Break("seal_link_mismatch"))


def _should_have_a_seal(chain: Chain, day: date) -> bool:
    if day >= chain.opened_on:
        return chain.sealed_through is not None and day <= chain.sealed_through
    # Nothing is lawfully dated before the chain's first day.
    return receipts_on(chain.id, day).exists() or any(part.entries(chain.id, day).exists() for part in PARTS)


def _check_receipt_roots(chain_id: UUID, report: DayReport) -> None:
    report.receipts = receipt_facts(chain_id, report.day)
    if not report.sealed or report.receipts == report.sealed["receipts"]:
        return
    sealed_heads: list[dict[str, Any]] = report.sealed["receipts"]["heads"]
    heads = sealed_heads or report.receipts["heads"]
    if heads and report.receipts["heads"] != sealed_heads:
        report.add(Break("head_mismatch", seq=heads[0]["seq"]))
    else:
        report.add(Break("receipts_root_mismatch"))
