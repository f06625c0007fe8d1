from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet

from apps.core.crypto.signing import public_key
from apps.core.crypto.vault import ORGANISATION
from apps.core.errors import NotFound
from apps.evidence.formats import seal_facts
from apps.evidence.models import Seal, SealLeaves, Stamp
from apps.evidence.stamps import StampCheck, check_stamp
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


def stamps_of(chain_id: UUID, days: Iterable[date]) -> dict[date, bytes]:
    stamps = Stamp.objects.filter(chain_id=chain_id, day__in=days)
    return {day: bytes(answer) for day, answer in stamps.values_list("day", "answer")}


def check_stamps(chain_id: UUID, seals: Sequence[Seal]) -> dict[date, StampCheck]:
    stamps = stamps_of(chain_id, [seal.day for seal in seals])
    return {
        seal.day: check_stamp(stamps.get(seal.day), seal.statement, seal.day, settings.TSA_CERTIFICATES)
        for seal in seals
    }


def as_exported(chain_id: UUID, seals: Sequence[Seal]) -> dict[str, Any]:
    """The members `seals` and `stamps` of a signed file."""
    stamps = stamps_of(chain_id, [seal.day for seal in seals])
    return {
        "seals": {seal.day.isoformat(): seal.signed for seal in seals},
        "stamps": {day.isoformat(): b64encode(stamp).decode() for day, stamp in stamps.items()},
    }


def unstamped_seals() -> QuerySet[Seal]:
    return Seal.objects.exclude(
        Exists(Stamp.objects.filter(chain_id=OuterRef("chain_id"), day=OuterRef("day")))
    )


def leaf_runs(chain_id: UUID, day: date, part: str) -> QuerySet[SealLeaves]:
    return SealLeaves.objects.filter(chain_id=chain_id, day=day, part=part).order_by("position")


def sealed_leaves(chain_id: UUID, day: date, part: str) -> Iterator[tuple[bytes, bytes]]:
    """Yields each leaf's index digest and record digest, in the order of the trees."""
    for run in leaf_runs(chain_id, day, part).iterator(chunk_size=8):
        yield from run.pairs()
