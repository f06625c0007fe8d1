"""The time zone in which a space counts its days."""

from functools import cache
from zoneinfo import available_timezones

from django.db import transaction
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.core.errors import Invalid
from apps.measurement.settling import cut_recent_days_again, lock_totals
from apps.spaces.models import Space


@cache
def zone_names() -> list[str]:
    """UTC, and the zones that are named after a place. Those under `Etc` have their signs reversed."""
    named = (name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))
    return ["UTC", *sorted(named)]


@transaction.atomic
def set_time_zone(space: Space, name: str, *, actor: Actor) -> None:
    if name not in zone_names():
        raise Invalid("time_zone", _("not the name of a time zone, such as America/Sao_Paulo"))
    lock_totals(space.id)
    detail, space.time_zone = {"before": space.time_zone, "after": name}, name
    if Space.objects.filter(id=space.id).exclude(time_zone=name).update(time_zone=name):
        cut_recent_days_again(space)
        write_receipt(space.id, "space.time_zone_set", actor=actor, target=f"space:{space.id}", detail=detail)
