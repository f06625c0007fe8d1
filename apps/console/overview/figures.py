"""How the overview spells its numbers. None is always "unknown"."""

from math import isinf

from django.utils.translation import gettext as _

from apps.console import numbers
from apps.console.numbers import number
from apps.console.templatetags.console import duration
from apps.measurement.totals import Totals
from apps.turns.storage.totals import LATENCY_BOUNDS


def compact(value: float | None) -> str:
    if value is None:
        return _("unknown")
    for size, suffix in ((10**9, "B"), (10**6, "M"), (1000, "k")):
        # From a little below, or 999,999 would be rounded to "1,000k".
        if value >= size * 0.99995:
            return number(value / size, 1, trim=True) + suffix
    return number(value, 1, trim=True)


def percent(share: float | None) -> str:
    if share is None:
        return _("unknown")
    # Rounding must not turn "a few" into none, or "nearly all" into all.
    if 0 < share < 0.001:
        return f"<{number(0.1, 1)}%"
    return number(min(share * 100, 99.9) if share < 1 else 100, 1, trim=True) + "%"


def change(share: float, places: int = 0) -> str:
    """In hundredths, with a sign unless it rounds to nothing."""
    hundredths = round(share * 100, places)
    return ("+" if hundredths > 0 else "-" if hundredths else "") + number(abs(hundredths), places)


def dollars(amount: float | None) -> str:
    if amount is None:
        return _("unknown")
    if 0 < amount < 0.0001:
        return "<" + numbers.dollars(0.0001, 4)
    return numbers.dollars(amount, 4 if 0 < amount < 0.1 else 2)


def cost(totals: Totals, *, per_turn: bool = False) -> str:
    amount = totals.cost_per_turn_usd if per_turn else totals.cost_usd
    return ("≥ " if amount is not None and totals.cost_is_partial else "") + dollars(amount)


def p95(totals: Totals) -> str:
    bound = totals.p95_within_ms
    if bound is None:
        return _("unknown")
    return f"> {duration(LATENCY_BOUNDS[-1])}" if isinf(bound) else f"≤ {duration(bound)}"
