"""Decrypts all of a space, with no lock. It builds no models, which cost more than decrypting their rows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from apps.conversations.models import Message
from apps.conversations.selectors import decrypt_message
from apps.core.chunks import in_chunks
from apps.core.crypto.vault import Unreadable
from apps.privacy.batches import candidates
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.records.frames import decrypt_frame, open_contents

LISTED_AT_ONCE, READ_AT_ONCE = 10_000, 200


def of_turns(space: Space) -> Iterator[tuple[int, bytes]]:
    """By row, the JSON of its frame and of its values."""
    vault = space.vault

    def text_of(turn_id: str, frame: bytes | None, contents: bytes | None) -> bytes:
        values = open_contents(vault, turn_id, contents).values()
        return b"\n".join([decrypt_frame(vault, turn_id, frame or b""), *values])

    bodies = Turn.objects.values_list("id", "turn_id", "body__frame", "body__contents")
    return _read(candidates(space.turns.all(), "id", LISTED_AT_ONCE), bodies, text_of)


def of_messages(space: Space) -> Iterator[tuple[UUID, bytes]]:
    text_of = partial(decrypt_message, space.vault)
    payloads = Message.objects.values_list("id", "id", "payload")
    return _read(candidates(space.messages.all(), "arrived_at", LISTED_AT_ONCE), payloads, text_of)


def _read(
    listed: Iterable[list[Any]], rows: QuerySet, text_of: Callable[..., bytes]
) -> Iterator[tuple[Any, bytes]]:
    for ids in in_chunks(chain.from_iterable(listed), READ_AT_ONCE):
        for row_id, *cells in rows.filter(id__in=ids):
            try:
                text = text_of(*cells)
            except Unreadable:
                continue
            yield row_id, text
