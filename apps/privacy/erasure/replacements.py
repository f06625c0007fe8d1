"""Remembers, by keyed hashes, which handles the second pass took out of a turn's arguments.

The turn keeps the hashes of its original arguments for replay. An erasure finds it here, and removes them.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from uuid import UUID

from django.db.models import QuerySet

from apps.privacy.erasure.spellings import Spelling
from apps.privacy.models import Replacement
from apps.spaces.models import Space

_SEPARATOR = re.compile(r"[ ().-]")
_NUMBER = re.compile(r"[0-9]{7,}")
_PLAIN_RUN = re.compile(r"[a-z0-9@_+]+")


def remember(space: Space, texts_by_row: Mapping[int, Iterable[str]]) -> None:
    rows = [
        Replacement(turn_id=row, key=key)
        for row, texts in texts_by_row.items()
        for key in _keys(space, texts)
    ]
    Replacement.objects.bulk_create(rows, batch_size=500, ignore_conflicts=True)


def rows_that_had(space: Space, spelling: Spelling) -> QuerySet[Replacement, int]:
    forms = [handle.value for handle in spelling.handles]
    forms += [form for pattern in spelling.patterns for form in pattern.forms]
    return Replacement.objects.filter(key__in=_keys(space, forms)).values_list("turn_id", flat=True)


def forget(row_ids: Collection[int]) -> None:
    """Call this for turns that no longer have the hashes of their original arguments."""
    Replacement.objects.filter(turn_id__in=row_ids).delete()


def _keys(space: Space, texts: Iterable[str]) -> set[UUID]:
    """Hashes the parts of each text that all of its spellings share.

    These keys are stored, so this function must not change.
    """
    shared = set()
    for text in texts:
        bare = _SEPARATOR.sub("", text).lower()
        shared.add(max(_PLAIN_RUN.findall(bare), key=len, default=""))
        shared.update(number[-10:] for number in _NUMBER.findall(bare))
    return {space.vault.keyed_hash("replaced", part) for part in shared}
