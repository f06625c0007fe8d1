"""The page of a case file that a person reads. It loads nothing and runs nothing."""

from datetime import UTC, datetime
from typing import Any

import msgspec
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.models import Receipt
from apps.audit.words import plain_words
from apps.core.crypto.signing import public_key
from apps.core.days import day_of
from apps.evidence.cases.gathering import Material
from apps.evidence.cases.manifest import Json
from apps.evidence.offline import Findings
from apps.spaces.models import Space
from apps.turns.queries.reading import OpenTurn

LONGEST_VALUE = 2000


def render_summary(
    space: Space, material: Material, receipts: list[Receipt], case: Json, findings: Findings
) -> str:
    timeline: list[tuple[datetime, Json]] = [
        (item.occurred_at, {"message": message, "item": item, "day": entry["proof"] and entry["day"]})
        for (message, item), entry in zip(material.messages, case["messages"], strict=True)
    ]
    timeline += [
        (opened.frame.record.started_at, _turn(opened, entry, case))
        for opened, entry in zip(material.turns, case["turns"], strict=True)
    ]
    acts = [
        {
            "receipt": receipt,
            "words": plain_words(receipt),
            "note": entry["note"] and entry["note"]["text"],
            "sealed": day_of(receipt.at).isoformat() in case["seals"],
        }
        for receipt, entry in zip(receipts, case["receipts"], strict=True)
    ]
    by = {(receipt.action, receipt.target): receipt.actor_label for receipt in receipts}
    context = {
        "case": case,
        "project": space.project.name,
        "environment": space.get_environment_display(),
        "exported_at": datetime.fromisoformat(case["exported_at"]),
        "findings": findings,
        "public_key": public_key(),
        "timeline": sorted(timeline, key=lambda item: item[0]),
        "holds": material.holds,
        "versions": [
            {
                "version": version,
                "author": by.get(("config.proposed", f"diff:{version.diff_id}")),
                "approver": by.get(("config.applied", f"diff:{version.diff_id}")),
            }
            for version in material.versions
        ],
        "reads": [act for act in acts if act["receipt"].kind == Receipt.Kind.QUALITY],
        "acts": [act for act in acts if act["receipt"].kind != Receipt.Kind.QUALITY],
    }
    with timezone.override(UTC):
        return render_to_string("evidence/case_summary.html", context)


def _turn(opened: OpenTurn, entry: Json, case: Json) -> Json:
    record = opened.frame.record
    calls = [
        {"call": call, "arguments": _value(opened, call.args), "result": _value(opened, call.result_model)}
        for call in record.calls
    ]
    return {"record": record, "entry": entry, "calls": calls, "not_sealed": _why_not_sealed(entry, case)}


def _why_not_sealed(entry: Json, case: Json) -> str:
    if not entry["index"]:
        return _("Not sealed: only kept turns are. Promote the conversation, and export it again tomorrow.")
    if entry["index"]["kept_at"][:10] not in case["seals"]:
        return _("Not sealed yet: its day is sealed after midnight UTC.")
    if entry["withheld"]:
        return _("Only its index row is proved here: its arguments await the second masking pass.")
    return ""


def _value(opened: OpenTurn, key: str | None) -> Any:
    if not key:
        return None
    if key in opened.withheld:
        return _("Withheld until the second masking pass has run.")
    if key not in opened.contents:
        blob = opened.frame.record.blobs[key]
        return _("Not stored here: %(reference)s") % {"reference": blob.pointer or blob.sha256}
    text = msgspec.json.format(bytes(opened.contents[key]), indent=0).decode()
    if len(text) <= LONGEST_VALUE:
        return text
    return _("%(start)s… (the whole value is in this turn's values file)") % {"start": text[:LONGEST_VALUE]}
