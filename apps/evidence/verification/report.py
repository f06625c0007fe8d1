from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import msgspec
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from apps.evidence.parts import TURNS, Part
from apps.evidence.stamps import StampCheck

MOST_BREAKS = 100

# The first four are the protocol's.
REASONS = {
    "sequence_gap": gettext_lazy("The receipt before this one is missing."),
    "prev_hash_mismatch": gettext_lazy("It does not follow from the receipt before it."),
    "content_mismatch": gettext_lazy("Its fields no longer give its hash."),
    "head_mismatch": gettext_lazy("The receipts do not end where the chain or the seal says they do."),
    "receipts_root_mismatch": gettext_lazy("The day's receipts are not the ones that were sealed."),
    "receipt_forged": gettext_lazy("This console did not write it."),
    "note_mismatch": gettext_lazy("Its note was changed, or removed with no receipt."),
    "seal_missing": gettext_lazy("The day was sealed, and its seal is gone."),
    "seal_invalid": gettext_lazy("This console's key did not sign this seal for this day."),
    "seal_link_mismatch": gettext_lazy("The seal does not follow from the seal of the day before."),
    "stamp_invalid": gettext_lazy("Its time stamp is not of this seal, or no trusted authority signed it."),
    "leaves_mismatch": gettext_lazy("The stored leaves do not give the sealed roots."),
    "index_row_altered": gettext_lazy("Its index row no longer gives its digest."),
    "index_row_unsealed": gettext_lazy("Its index row is not one that was sealed."),
    "index_row_missing": gettext_lazy("Its index row is gone, and no receipt explains that."),
    "index_row_restored": gettext_lazy("A receipt says that it was deleted, yet it is there."),
    "record_missing": gettext_lazy("Its record is gone, and no receipt explains that."),
    "record_unreadable": gettext_lazy("Its record was changed or moved, and no longer decrypts."),
    "record_mismatch": gettext_lazy("Its record is not the one that was kept, or last lawfully rewritten."),
    "values_mismatch": gettext_lazy("Its values are not the ones that its record names."),
    "turn_row_altered": gettext_lazy("Its times, counts, conversation or retention were changed."),
    "cohort_altered": gettext_lazy("Its source, agent, build or flags are not those of its record."),
    "message_missing": gettext_lazy("It is gone, and no receipt explains that."),
}


class Break(msgspec.Struct, omit_defaults=True):
    """A reason, and where: a receipt, a turn, a message, a position among the sealed leaves, or else the day itself."""

    reason: str
    seq: int | None = None
    turn_id: str | None = None
    position: int | None = None
    message_id: str | None = None

    @classmethod
    def of(cls, part: Part, reason: str, row_id: str) -> "Break":
        return cls(reason, turn_id=row_id) if part is TURNS else cls(reason, message_id=row_id)

    @property
    def place(self) -> str:
        if self.seq is not None:
            return _("Receipt %(seq)s") % {"seq": self.seq}
        if self.turn_id is not None:
            return _("Turn %(turn_id)s") % {"turn_id": self.turn_id}
        if self.message_id is not None:
            return _("Message %(message_id)s") % {"message_id": self.message_id}
        if self.reason == "message_missing":
            return _("Sealed message %(position)s") % {"position": self.position}
        if self.position is not None:
            return _("Sealed turn %(position)s") % {"position": self.position}
        return _("Seal")

    @property
    def meaning(self) -> str:
        return str(REASONS[self.reason])


@dataclass
class DayReport:
    day: date
    # The statement of its seal, if it has a genuine one.
    sealed: dict[str, Any] | None = None
    # None if the day has no seal.
    stamp: StampCheck | None = None
    # The receipts' count, heads and roots, as they are now.
    receipts: dict[str, Any] = field(default_factory=dict)
    turns_checked: bool = False
    # How many turns are `present`, and how many were lawfully `removed` or `rewritten`.
    # The same for messages, as `messages_present` and so on.
    counts: Counter[str] = field(default_factory=Counter)
    break_count: int = 0
    breaks: list[Break] = field(default_factory=list)

    def count(self, part: Part, state: str) -> None:
        self.counts[counter_of(part, state)] += 1

    def counts_of(self, part: Part) -> dict[str, int] | None:
        states = ("present", "rewritten", "removed")
        return (
            {state: self.counts[counter_of(part, state)] for state in states} if self.turns_checked else None
        )

    def add(self, found: Break) -> None:
        self.break_count += 1
        if len(self.breaks) < MOST_BREAKS:
            self.breaks.append(found)


def counter_of(part: Part, state: str) -> str:
    return state if part is TURNS else f"{part.name}_{state}"
