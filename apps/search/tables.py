"""The two tables that are indexed, and how their rows are decrypted. No models are built, which would cost more."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet

from apps.conversations.models import ChangedRows, Message
from apps.conversations.selectors import decrypt_message
from apps.core.chunks import in_chunks
from apps.core.crypto.vault import Unreadable, Vault
from apps.core.db.compiled import Compiled
from apps.otel.parts import words_of_parts
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.records.frames import decrypt_contents, split_frame

READ_AT_ONCE = 200
_DIGEST = re.compile(rb'"sha256:[0-9a-f]{64}"(?:(?<="sha256":.{73})|(?<="args_hash":.{73}))')


class Row(NamedTuple):
    id: Any
    number: int
    dated: datetime
    # Its JSON, or None if it is damaged.
    text: bytes | None


@dataclass(frozen=True)
class Table:
    kind: ChangedRows.Kind
    model: type[Turn] | type[Message]
    # The columns by which the index knows a row and its date.
    number: str
    dated: str
    encrypted: tuple[str, ...]
    decrypt: Callable[..., bytes]

    def of_space(self, space: Space) -> QuerySet[Any]:
        return self.model.objects.filter(space=space)

    def beyond(self, space: Space, number: int) -> list[QuerySet[Any]]:
        """The rows that an index which ends at this number does not cover, as sets that each have an index.

        Read them in this order, or a message that is given its number meanwhile would be in neither.
        """
        later = self.of_space(space).filter(Q((f"{self.number}__gt", number)))
        return [later] if self.model is Turn else [self.of_space(space).filter(number=None), later]

    def numbered(self, space: Space, numbers: Iterable[int]) -> Iterator[QuerySet[Any]]:
        for chunk in in_chunks(numbers):
            yield self.of_space(space).filter(Q((f"{self.number}__in", chunk)))

    def between(self, space: Space, first: int, last: int) -> QuerySet[Any]:
        return self.of_space(space).filter(Q((f"{self.number}__range", (first, last)))).order_by(self.number)

    def read(self, space: Space, ids: Iterable[Any]) -> Iterator[Row]:
        """Decrypts the rows that have these primary keys, with no lock. If their numbers ascend, so do the rows."""
        vault = space.vault
        for chunk in in_chunks(ids, READ_AT_ONCE):
            for row_id, number, dated, *cells in self._with_ids(set(chunk)):
                try:
                    text = self.decrypt(vault, *cells)
                except Unreadable:
                    text = None
                yield Row(row_id, number, dated, text)

    @cached_property
    def _with_ids(self) -> Compiled:
        """It does not name the space, or during a backlog PostgreSQL would go through all the space's rows."""
        columns = ("id", self.number, self.dated, *self.encrypted)
        return Compiled(
            lambda ids: self.model.objects.filter(id__in=ids).order_by(self.number).values_list(*columns)
        )

    def texts(self, space: Space) -> Iterator[bytes]:
        """The JSON of every row of the space that is not damaged."""
        ids = list(self.of_space(space).values_list("id", flat=True))
        return (row.text for row in self.read(space, ids) if row.text)


def _turn_text(vault: Vault, turn_id: str, frame: bytes | None, contents: bytes | None) -> bytes:
    record, spans = split_frame(vault, turn_id, frame or b"")
    # The record's own digests would be a fifth of the index. A sender's free fields may have the same names.
    if b'"fields":' not in record and b'"shown":' not in record:
        record = _DIGEST.sub(b'""', record)
    values = decrypt_contents(vault, turn_id, contents) if contents else b""
    return record + (words_of_parts(spans) if spans else b"") + values


TURNS = Table(
    ChangedRows.Kind.TURNS, Turn, "id", "started_at", ("turn_id", "body__frame", "body__contents"), _turn_text
)
MESSAGES = Table(
    ChangedRows.Kind.MESSAGES, Message, "number", "occurred_at", ("id", "payload"), decrypt_message
)
