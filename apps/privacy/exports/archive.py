"""Writes a package's files: a page for people, the same as JSON, and their digests."""

import hashlib
import io
import zipfile
from dataclasses import dataclass
from datetime import UTC
from typing import Any

import msgspec
from django.template.loader import render_to_string
from django.utils import timezone, translation
from django.utils.translation import gettext_lazy as _

from apps.privacy.exports.contents import PersonalData, Said, Transcript, Value, Work

LONGEST_SHOWN = 4000

_WHY_KEPT = {
    "recent": _("Every conversation is kept for a time, to run the service and check that it works."),
    "flag": _("The agent marked part of it for review, for example after an error or a handoff."),
    "sample": _("It is in a random sample that is kept to check quality."),
    "promotion": _("It was set aside for review, for example after a complaint."),
    "scenario": _("It is used to test changes to the agent."),
    "legal_hold": _("It is under a legal hold, and stays until the hold is released."),
}
_WHY_LEFT_OUT = {
    "not_stored": _("Only a digest of this is stored."),
    "kept_elsewhere": _("This is kept in the company's own storage, and only its digest is here."),
    "awaits_masking": _("This cannot be read until it has been masked."),
    "other_people": _("Left out, because it names other people."),
    "internal": _("Left out, because it quotes an internal note."),
    "too_large": _("Left out, because the package would be too large."),
}
_SPEAKERS = {
    "customer": _("You"),
    "ai_agent": _("Automated agent"),
    "human_agent": _("Human agent"),
    "system": _("System"),
}
_HAPPENINGS = {
    "action": _("Action"),
    "system_event": _("System event"),
    "identify": _("Customer identified"),
    "verify": _("Identity checked"),
    "score": _("Score"),
    "handoff": _("Handed off"),
    "conversation.ended": _("Conversation ended"),
    "task.ended": _("Task ended"),
}


@dataclass(frozen=True)
class Archive:
    data: bytes
    # The SHA-256 of each file, in hex, by name.
    files: dict[str, str]


def write_archive(data: PersonalData, language: str) -> Archive:
    with translation.override(language), timezone.override(UTC):
        context = {"data": data, "conversations": [_shown(one) for one in data.conversations]}
        page = render_to_string("privacy/package_transcript.html", context)
    files = {"transcript.html": page.encode(), "data.json": msgspec.json.format(msgspec.json.encode(data))}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files["SHA256SUMS"] = "".join(f"{digest}  {name}\n" for name, digest in digests.items()).encode()
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return Archive(buffer.getvalue(), digests)


def _shown(transcript: Transcript) -> dict[str, Any]:
    return {
        "transcript": transcript,
        "why_kept": _WHY_KEPT[transcript.kept.because],
        "entries": [_said(one) if isinstance(one, Said) else _work(one) for one in transcript.entries],
    }


def _said(said: Said) -> dict[str, Any]:
    title = _SPEAKERS[said.speaker or ""] if said.kind == "message" else _HAPPENINGS.get(said.kind, said.kind)
    return {"said": said, "at": said.at, "title": title, "parts": _values([(_("Details"), said.details)])}


def _work(work: Work) -> dict[str, Any]:
    values: list[tuple[Any, Value | None]] = [
        (f"{call.name} · {part}", value)
        for call in work.tool_calls
        for part, value in (
            (_("Arguments"), call.arguments),
            (_("Result"), call.result),
            (_("Observed"), call.observed),
        )
    ]
    values += [(_("Preferences and what was shown"), work.interactions), (_("Document"), work.document)]
    return {"work": work, "at": work.at, "parts": _values(values)}


def _values(values: list[tuple[Any, Value | None]]) -> list[dict[str, Any]]:
    return [{"label": label, **_value(value)} for label, value in values if value]


def _value(value: Value) -> dict[str, Any]:
    if value.left_out:
        return {"note": _WHY_LEFT_OUT[value.left_out]}
    is_text = isinstance(value.content, str)
    text = value.content if is_text else msgspec.json.format(msgspec.json.encode(value.content)).decode()
    note = _("This is its start. The whole of it is in data.json.") if len(text) > LONGEST_SHOWN else ""
    return {"text": text[:LONGEST_SHOWN], "note": note}
