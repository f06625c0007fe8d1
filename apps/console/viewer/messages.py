"""Each kind of message, as a line of a transcript."""

from dataclasses import dataclass
from datetime import datetime

import msgspec
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from apps.conversations.items import Content, Event, Handoff, Identify, StoredItem, TaskEnded, Verify

SPEAKERS = {
    "customer": gettext_lazy("Customer"),
    "ai_agent": gettext_lazy("Agent"),
    "human_agent": gettext_lazy("Human agent"),
    "system": gettext_lazy("System"),
}
MEDIA = {
    "audio": gettext_lazy("A voice note or other audio. The sound is not kept here."),
    "image": gettext_lazy("A photo or other image. The picture is not kept here."),
    "file": gettext_lazy("An attachment. The file is not kept here."),
}
_SPEAKER_ICONS = {"customer": "user", "ai_agent": "bot", "human_agent": "headset", "system": "cog"}


@dataclass(frozen=True)
class Line:
    at: datetime
    icon: str
    title: str
    text: str | None = None
    # Set for something that was said, and empty for something that happened.
    speaker: str = ""
    tags: tuple[str, ...] = ()
    media_ref: str | None = None
    fields_json: str = ""
    # Says what kind of file came with the message.
    media: str = ""


def line_of(item: StoredItem) -> Line:
    at = item.occurred_at
    if isinstance(item, Event):
        return _event_line(item)
    if isinstance(item, Handoff):
        title = _("Handed off to a person") if item.target == "human" else _("Handed off to another agent")
        tags = (item.mode, item.target_source) if item.target_source else (item.mode,)
        return Line(at, "arrow-right-left", title, item.reason, tags=tags)
    if isinstance(item, Verify):
        title = _("Customer verified at level %(level)s") % {"level": item.level}
        return Line(at, "badge-check", title, tags=(item.method,))
    if isinstance(item, Identify):
        return Line(at, "link", _("Customer identified"), tags=(item.method,))
    return Line(at, "flag", _("Task ended") if isinstance(item, TaskEnded) else _("Conversation ended"))


def _event_line(event: Event) -> Line:
    at, role = event.occurred_at, event.speaker.role
    tags: tuple[str, ...] = (
        (event.channel, _("internal")) if event.visibility == "internal" else (event.channel,)
    )
    fields = msgspec.json.encode(event.fields).decode() if event.fields else ""
    if event.action:
        title = _("Action: %(operation)s") % {"operation": event.action.operation}
        return Line(at, "zap", title, event.action.result, tags=tags, fields_json=fields)
    if event.kind == "system_event":
        return Line(at, "cog", event.canonical_type or "", event.text, tags=tags, fields_json=fields)
    content, media = event.content or Content(), ""
    if content.type != "text" or content.media_ref:
        media = str(MEDIA.get(content.type, MEDIA["file"]))
    icon, title = _SPEAKER_ICONS[role], str(SPEAKERS[role])
    return Line(at, icon, title, event.text, role, tags, content.stored_elsewhere, fields, media)
