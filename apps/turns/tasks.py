from datetime import timedelta

from apps.core.jobs import every
from apps.spaces.models import Space
from apps.turns.storage import keeping


@every(seconds=15)
def keep_families() -> None:
    """The sweep looks further back, for the relatives that arrive later than this."""
    for space in Space.objects.all():
        keeping.keep_families(space, within=timedelta(minutes=30))
