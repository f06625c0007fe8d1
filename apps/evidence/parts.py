"""The two kinds of content that a day's seal covers beside its receipts. Both are sealed and proved alike."""

from dataclasses import dataclass
from datetime import date
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from apps.conversations.models import MessageEntry
from apps.turns.models import IndexEntry


@dataclass(frozen=True)
class Part:
    # As in the action `turn.rewritten` and the target `turn:ID`.
    noun: str
    # Its index. Each entry has a `day`, a `digest` of its row and a `record_digest` of its content.
    model: Any
    # The columns that put the entries in the order of the leaves. The first is the id that people see.
    order: tuple[str, ...]

    @property
    def name(self) -> str:
        """As in the seal's member `turns` and the action `turns.deleted`."""
        return f"{self.noun}s"

    def entries(self, chain_id: UUID, day: date) -> QuerySet[Any]:
        return self.model.objects.filter(space_id=chain_id, day=day)

    def id_of(self, entry: Any) -> str:
        return str(getattr(entry, self.order[0]))


TURNS = Part("turn", IndexEntry, ("turn_id", "row_id"))
MESSAGES = Part("message", MessageEntry, ("message_id",))
PARTS = (TURNS, MESSAGES)
