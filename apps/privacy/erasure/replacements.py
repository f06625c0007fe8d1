"""Remembers which handles the second pass replaced, without the handles."""

from collections.abc import Collection, Iterable, Mapping
from uuid import UUID

from django.db.models import QuerySet

from apps.privacy.erasure.spellings import Spelling, hints_in
from apps.privacy.models import Replacement
from apps.spaces.models import Space


def remember(space: Space, texts_by_row: Mapping[int, Iterable[str]]) -> None:
    rows = [
        Replacement(turn_id=row, key=_key(space, hint))
        for row, texts in texts_by_row.items()
        for hint in {hint for text in texts for hint in hints_in(text)}
    ]
    Replacement.objects.bulk_create(rows, batch_size=500, ignore_conflicts=True)


def rows_that_had(space: Space, spelling: Spelling) -> QuerySet[Replacement, int]:
    return Replacement.objects.filter(key=_key(space, spelling.hint)).values_list("turn_id", flat=True)


def forget(row_ids: Collection[int]) -> None:
    """For turns that no longer have the hashes of their original arguments."""
    Replacement.objects.filter(turn_id__in=row_ids).delete()


def _key(space: Space, hint: bytes) -> UUID:
    return space.vault.keyed_hash("replaced", hint.decode())
