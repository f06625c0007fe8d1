from bisect import bisect_left
from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any

from django.db import migrations
from django.utils import timezone

BOUNDS = (250, 500, 1000, 2000, 4000, 8000, 16000, 32000)
BY_LATENCY = (*(f"within_{bound}" for bound in BOUNDS), "slower")
COPIED = ("latency_ms", "tool_calls", "model_calls", "cost_micro_usd")


def count_recent_turns(apps: Any, _editor: Any) -> None:
    """Fills the five-minute totals from the stored turns, whose rows have no failed calls or tokens by model."""
    now, slots = timezone.now(), defaultdict[Any, Counter[str]](Counter)
    turns = apps.get_model("turns", "Turn").objects.filter(started_at__range=(now - timedelta(days=8), now))
    for turn in turns.values("cohort_id", "started_at", *COPIED).iterator():
        at = turn["started_at"]
        sums = slots[turn["cohort_id"], at.date(), at.hour * 60 + at.minute // 5 * 5 + 2]
        sums.update({name: turn[name] or 0 for name in COPIED}, turns=1)
        if turn["latency_ms"] is not None:
            sums[BY_LATENCY[bisect_left(BOUNDS, turn["latency_ms"])]] += 1
    total, columns = apps.get_model("turns", "RecentTotal"), ("turns", "failed_calls", *COPIED, *BY_LATENCY)
    total.objects.bulk_create(
        (
            total(cohort_id=cohort_id, day=day, minute=minute, **{name: sums[name] for name in columns})
            for (cohort_id, day, minute), sums in slots.items()
        ),
        batch_size=1000,
    )


class Migration(migrations.Migration):
    dependencies = [("turns", "0009_recent_totals")]
    operations = [migrations.RunPython(count_recent_turns, migrations.RunPython.noop)]
