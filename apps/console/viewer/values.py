"""A turn's values, labelled by where the record uses them."""

from dataclasses import dataclass

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from apps.core.errors import NotFound
from apps.turns.queries.reading import OpenTurn
from apps.turns.records.record import Blob, TurnRecord

# A longer value waits for a click of its own.
INLINE_BYTES = 256 * 1024

CALL_VALUES = {
    "args": gettext_lazy("Arguments"),
    "result_model": gettext_lazy("Result for the model"),
    "result_ui": gettext_lazy("Result for the interface"),
}
OUTPUT_VALUES = {"document": gettext_lazy("Document"), "ui": gettext_lazy("Interface")}


@dataclass(frozen=True)
class Value:
    key: str
    label: str
    blob: Blob
    masked: bool
    withheld: bool
    # As stored, so that no digit is lost. Empty when it was not recorded, not loaded, or is deferred.
    json: str
    deferred: bool


def value_of(opened: OpenTurn, key: str, label: object = "", *, whole: bool = False) -> Value:
    if key not in opened.frame.record.blobs:
        raise NotFound(_("This turn has no such value."))
    content = opened.contents.get(key, b"")
    deferred = not whole and len(content) > INLINE_BYTES
    return Value(
        key=key,
        label=str(label),
        blob=opened.frame.record.blobs[key],
        masked=key in opened.frame.masked,
        withheld=key in opened.withheld,
        json="" if deferred else bytes(content).decode(),
        deferred=deferred,
    )


def values_of(opened: OpenTurn, owner: object, labels: dict) -> list[Value]:
    """Returns the stored values of `owner`, which is a call or the turn's output."""
    return [
        value_of(opened, key, label) for member, label in labels.items() if (key := getattr(owner, member))
    ]


def labels_by_digest(record: TurnRecord) -> dict[str, str]:
    """Names each of the turn's values by its digest, so that a file dropped on the page can be recognised."""
    labels = {blob.sha256: key for key, blob in record.blobs.items()}
    for where, position, member, key in reversed(list(record.blob_uses())):
        if where == "calls":
            label = f"{record.calls[position].label} · {CALL_VALUES[member]}"
        else:
            label = record.reads[position].surface if where == "reads" else str(OUTPUT_VALUES[member])
        labels[record.blobs[key].sha256] = label
    return labels
