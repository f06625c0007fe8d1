"""Tells the refusals whose cause is still there from those that are past."""

from datetime import date, timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.utils import timezone

from apps.spaces.models import Key, Refusal, Space
from apps.spaces.services.keys import KEY_EXPIRED, KEY_REVOKED
from apps.turns.models import Cohort, Turn

# How long a problem that affects only some of a source's requests must stay away before it counts as mended.
QUIET_PERIOD = timedelta(hours=1)
DEAD_KEY_CODES = (KEY_EXPIRED, KEY_REVOKED)


def current_refusals(space: Space, since: date) -> QuerySet[Refusal]:
    """Returns the daily counts, from `since` on, of the refusals that have not been mended.

    A refusal is mended once a later turn from its source is stored. But if turns were already being stored
    between the refusals, as when only one copy of an agent is misconfigured, one more turn proves nothing.
    Such a refusal must also stay away for `QUIET_PERIOD`.
    """
    last_at = OuterRef(OuterRef("last_at"))
    stored_since = _has_turn_after("last_at", Turn.objects.all())
    stored_between = _has_turn_after(
        "first_at", Turn.objects.filter(started_at__lt=last_at, arrived_at__lt=last_at)
    )
    # A source that only reads has no turns, so for a dead key the use of another key is the proof.
    other_key_used = Exists(
        Key.objects.filter(source=OuterRef("source"), last_used_at__gt=OuterRef("last_at"))
    )
    succeeded_since = stored_since | Q(other_key_used, code__in=DEAD_KEY_CODES)
    comes_and_goes = Q(stored_between, last_at__gt=timezone.now() - QUIET_PERIOD)
    return Refusal.objects.filter(~succeeded_since | comes_and_goes, source__space=space, day__gte=since)


def _has_turn_after(refusal_column: str, turns: QuerySet[Turn]) -> Exists:
    """Looks only at the newest of `turns` in each of the source's cohorts, which is one index read for each."""
    newest = turns.filter(cohort=OuterRef("id")).order_by("-started_at").values("arrived_at")[:1]
    cohorts = Cohort.objects.filter(source=OuterRef("source")).alias(arrived_at=Subquery(newest))
    return Exists(cohorts.filter(arrived_at__gt=OuterRef(refusal_column)))
