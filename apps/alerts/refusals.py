"""Notes when refusals came. Intake only counts them by day, so this watches those counts grow."""

from datetime import timedelta

from django.db import transaction
from django.db.models import Sum
from django.utils import timezone

from apps.alerts.models import RefusalSlot
from apps.core.days import day_of
from apps.core.db import bulk
from apps.core.db.locks import lock
from apps.measurement.periods import floor_to
from apps.spaces.models import Refusal


def note_refusals() -> None:
    if _not_yet_noted():
        with transaction.atomic():
            lock("refusal slots")
            bulk.add_to(RefusalSlot, _not_yet_noted(), ("source_id", "day", "code", "at"))


def _not_yet_noted() -> list[bulk.Row]:
    key, yesterday = ("source_id", "day", "code"), day_of(timezone.now()) - timedelta(days=1)
    slots = RefusalSlot.objects.filter(day__gte=yesterday).values_list(*key).annotate(Sum("count"))
    noted = {row[:-1]: int(row[-1]) for row in slots}
    return [
        dict(zip(key, place, strict=True)) | {"at": floor_to(last_at), "count": more}
        for *place, count, last_at in Refusal.objects.filter(day__gte=yesterday).values_list(
            *key, "count", "last_at"
        )
        if (more := count - noted.get(tuple(place), 0)) > 0
    ]
