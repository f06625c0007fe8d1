from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import msgspec
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

MOST_BREAKS = 100

# The first four are the protocol's.
REASONS = {
    "sequence_gap": gettext_lazy("The receipt before this one is missing."),
    "prev_hash_mismatch": gettext_lazy("It does not follow from the receipt before it."),
    "content_mismatch": gettext_lazy("Its fields no longer give its hash."),
    "head_mismatch": gettext_lazy("The receipts do not end where the chain or the seal says they do."),
    "receipts_root_mismatch": gettext_lazy("The day's receipts are not the ones that were sealed."),
    "note_mismatch": gettext_lazy("Its note was changed, or removed with no receipt."),
    "seal_missing": gettext_lazy("The day was sealed, and its seal is gone."),
    "seal_invalid": gettext_lazy("This console's key did not sign this seal for this day."),
    "seal_link_mismatch": gettext_lazy("The seal does not follow from the seal of the day before."),
    "leaves_mismatch": gettext_lazy("The stored leaves do not give the sealed roots."),
    "index_row_altered": gettext_lazy("Its index row no longer gives its digest."),
    "index_row_unsealed": gettext_lazy("Its index row is not one that was sealed."),
    "index_row_missing": gettext_lazy("Its index row is gone, and no receipt explains that."),
    "index_row_restored": gettext_lazy("A receipt says that it was deleted, yet it is there."),
    "record_missing": gettext_lazy("Its record is gone, and no receipt explains that."),
    "record_unreadable": gettext_lazy("Its record was changed or moved, and no longer decrypts."),
    "record_mismatch": gettext_lazy("Its record is not the one that was kept, or last lawfully rewritten."),
    "values_mismatch": gettext_lazy("Its values are not the ones that its record names."),
    "turn_row_altered": gettext_lazy("It was moved, renamed or taken out of the kept tier."),
}


class Break(msgspec.Struct, omit_defaults=True):
    """A reason, and where: a receipt, a turn, a position among the sealed leaves, or else the day itself."""

    reason: str
    seq: int | None = None
    turn_id: str | None = None
    position: int | None = None

    @property
    def place(self) -> str:
        if self.seq is not None:
            return _("Receipt %(seq)s") % {"seq": self.seq}
        if self.turn_id is not None:
            return _("Turn %(turn_id)s") % {"turn_id": self.turn_id}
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
    # The receipts' count, heads and roots, as they are now.
    receipts: dict[str, Any] = field(default_factory=dict)
    turns_checked: bool = False
    # Of turns: `present`, `removed` and `rewritten`, the last two lawfully.
    counts: Counter[str] = field(default_factory=Counter)
    break_count: int = 0
    breaks: list[Break] = field(default_factory=list)

    def add(self, found: Break) -> None:
        self.break_count += 1
        if len(self.breaks) < MOST_BREAKS:
            self.breaks.append(found)
