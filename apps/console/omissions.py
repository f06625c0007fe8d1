"""What intake left out of a record, in plain words."""

from collections.abc import Iterable
from typing import Any

from django.utils.translation import gettext_lazy as _

_REASONS = {
    "too_many": _("There were more than a record may hold. The first ones were kept."),
    "too_long": _("The text was longer than its limit, and was cut."),
    "too_large": _("It was too large to store."),
    "invalid": _("The value was not valid, and was left out or replaced."),
    "missing": _("The record refers to a value that it does not have."),
    "unknown_field": _("It had a field that the protocol does not define."),
    "erased": _("Something was erased or dropped from this conversation, and a prompt would bring it back."),
    "clock_ahead": _("It was in the future, so the time of arrival was used."),
    "clock_behind": _("It was before 2020, so the time of arrival was used."),
}


def explain_omissions(omissions: Iterable[Any]) -> list[tuple[Any, object]]:
    """Pairs each of a record's omissions, or each count of them on a check-up, with its reason."""
    return [(omission, _REASONS[omission.reason]) for omission in omissions]
