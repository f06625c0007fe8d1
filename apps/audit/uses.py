"""Notes when a credential was last used, in a way that can also answer for the end of any earlier day."""

from datetime import date, datetime, timedelta
from typing import Any

from django.db.models import OuterRef, Subquery
from django.utils import timezone

from apps.audit.models import DayOfUse
from apps.core.days import day_of

# Within a day, a use is noted at most this often, so that a busy credential does not cause a write on every
# request.
LAST_USE_STEP = timedelta(minutes=1)


def note_use(credential: Any) -> None:
    """Takes a key or a token: any row with a `last_used_at`."""
    if not is_use_noted(credential, now := timezone.now()):
        keep_earlier_use(credential.pk, credential.last_used_at, now)
        type(credential).objects.filter(pk=credential.pk).update(last_used_at=now)


def is_use_noted(credential: Any, now: datetime) -> bool:
    last = credential.last_used_at
    return bool(last) and now - last <= LAST_USE_STEP and day_of(now) <= day_of(last)


def keep_earlier_use(credential_id: object, last: datetime | None, now: datetime) -> bool:
    """Saves the time that a day's first use is about to replace. Returns whether this is that first use."""
    if first := not last or day_of(last) < day_of(now):
        row = DayOfUse(credential=str(credential_id), day=day_of(now), previous_at=last)
        DayOfUse.objects.bulk_create([row], ignore_conflicts=True)
    return first


def earlier_uses(credential_ids: list[str], day: date) -> dict[str, datetime | None]:
    """For each credential that was used after `day`, the last use that its next day of use replaced."""
    later = DayOfUse.objects.filter(day__gt=day)
    next_day = later.filter(credential=OuterRef("credential")).order_by("day").values("day")[:1]
    rows = later.filter(credential__in=credential_ids, day=Subquery(next_day))
    return dict(rows.values_list("credential", "previous_at"))
