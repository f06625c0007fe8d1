"""The one way that turns are deleted."""

from collections.abc import Sequence

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.spaces.models import Space
from apps.turns.models import IndexEntry, Turn


def delete_turns(
    space: Space, row_ids: Sequence[int], *, cause: str, target: str = "turns", actor: Actor
) -> int:
    """Needs the space's content lock, held alone.

    The receipt lists the index digests that go, which is what tells a lawful removal from tampering.
    """
    if not row_ids:
        return 0
    entries = list(IndexEntry.objects.filter(row_id__in=row_ids).values_list("day", "digest"))
    deleted = Turn.objects.filter(id__in=row_ids).only("id").delete()[1].get(Turn._meta.label, 0)
    days = ",".join(sorted({str(day) for day, _digest in entries}))
    write_receipt(
        space.id,
        "turns.deleted",
        actor=actor,
        target=target,
        item_ids=[digest.hex() for _day, digest in entries],
        detail={"cause": cause, "deleted": deleted, "days": days or None},
    )
    return deleted
