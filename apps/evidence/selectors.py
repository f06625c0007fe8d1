from collections.abc import Iterator
from datetime import date
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from apps.core.crypto.signing import public_key
from apps.core.crypto.vault import ORGANISATION
from apps.core.errors import NotFound
from apps.evidence.formats import seal_facts
from apps.evidence.models import Seal, SealLeaves
from apps.spaces.models import Space


def chain_names() -> dict[UUID, str]:
    return {ORGANISATION: "organisation", **dict(Space.objects.order_by("slug").values_list("id", "slug"))}


def seals_of(chain_id: UUID) -> QuerySet[Seal]:
    return Seal.objects.filter(chain_id=chain_id)


def seal_on(chain_id: UUID, day: date) -> Seal:
    if seal := seals_of(chain_id).filter(day=day).first():
        return seal
    raise NotFound("This day has no seal.")


def signed_facts(seal: Seal) -> dict[str, Any] | None:
    """None unless this console signed the row's statement for that chain and day."""
    return seal_facts(seal.signed, str(seal.chain_id), seal.day.isoformat(), public_key())


def leaf_runs(chain_id: UUID, day: date, part: str) -> QuerySet[SealLeaves]:
    return SealLeaves.objects.filter(chain_id=chain_id, day=day, part=part).order_by("position")


def sealed_leaves(chain_id: UUID, day: date, part: str) -> Iterator[tuple[bytes, bytes]]:
    """Yields each leaf's index digest and record digest, in the order of the trees."""
    for run in leaf_runs(chain_id, day, part).iterator(chunk_size=8):
        yield from run.pairs()
