"""Claims with their evidence, and interactions in plain words."""

from dataclasses import dataclass

import msgspec
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from apps.console.templatetags.console import words
from apps.turns.records import statements
from apps.turns.records.record import TurnRecord
from apps.turns.records.statements import Claim, ClaimValue, Interaction

_TONES = {
    **dict.fromkeys(("matched", "quoted_found", "anchored"), "success"),
    **dict.fromkeys(("mismatch", "quoted_missing", "source_missing", "internal_text_found"), "danger"),
    "not_checked": "",
}


@dataclass(frozen=True)
class ClaimRow:
    claim: Claim
    value: str
    tone: str
    # The call that its evidence names, or else the first that observed the object that it names.
    call_position: int | None
    call_name: str
    anchor_key: str | None


@dataclass(frozen=True)
class InteractionRow:
    kind: str
    summary: str
    json: str


def claim_rows(record: TurnRecord) -> list[ClaimRow]:
    by_id = {call.call_id: position for position, call in enumerate(record.calls)}
    by_object = {
        seen.ref: by_id[call.call_id] for call in reversed(record.calls) for seen in call.observations
    }
    rows = []
    for claim in record.claims:
        evidence = claim.evidence or statements.Evidence()
        position = by_id.get(evidence.call_id) if evidence.call_id else by_object.get(evidence.ref or "")
        rows.append(
            ClaimRow(
                claim=claim,
                value=_claimed(claim.value) if claim.value else "",
                tone=_TONES.get(claim.verdict, "warning"),
                call_position=position,
                call_name="" if position is None else record.calls[position].label,
                anchor_key=evidence.anchor if evidence.anchor in record.blobs else None,
            )
        )
    return rows


def interaction_rows(record: TurnRecord) -> list[InteractionRow]:
    return [InteractionRow(item.kind, _summary(item), _json(item)) for item in record.interactions]


def _claimed(value: ClaimValue) -> str:
    low, high = value.min or value.date_from, value.max or value.date_to
    span = f"{low or '…'} – {high or '…'}" if low or high else ""
    return f"{value.amount or value.date or span} {value.unit or ''}".strip()


def _summary(item: Interaction) -> str:
    match item:
        case statements.Presented():
            count = len(item.items)
            text = ngettext("%(count)s item of %(list)s", "%(count)s items of %(list)s", count)
            return text % {"count": count, "list": item.list_id}
        case statements.Seen():
            return _("Up to position %(position)s") % {"position": item.max_index_seen}
        case statements.Engaged():
            return f"{item.ref} · {words(item.how)}"
        case statements.Feedback():
            return f"{item.ref} · {item.polarity}"
        case statements.Preference():
            return f"{item.attr} {words(item.op)} {_json(item.values)} · {words(item.strength)}"
        case statements.Attribute():
            return f"{item.name} = {_json(item.value)}"
        case statements.Watch():
            return f"{item.ref} · {item.condition}"
    return item.ref


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
