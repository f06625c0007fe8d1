"""Finds conversations from whatever support was given, in the same few queries for any number of ids."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import F, Window
from django.db.models.functions import RowNumber
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.complaints.summaries import Summary, summarise
from apps.conversations.handles import Handle, handle_key
from apps.conversations.models import HandleLink
from apps.conversations.selectors import conversation_key, task_key
from apps.conversations.typed_handles import typed_handles, without_invisibles
from apps.core.errors import Invalid
from apps.spaces.models import Space
from apps.turns.storage.retention import live_turns

MAX_PER_CUSTOMER = 100
MAX_CONVERSATIONS = 2000

_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
# WhatsApp still names many Brazilian mobiles without their ninth digit, and Mexican ones with an extra 1.
_WHATSAPP_SPELLINGS = (
    (r"^(\+55\d\d)9([6-9]\d{7})$", r"\1\2"),
    (r"^(\+55\d\d)([6-9]\d{7})$", r"\g<1>9\2"),
    (r"^\+52(\d{10})$", r"+521\1"),
    (r"^\+521(\d{10})$", r"+52\1"),
)


@dataclass
class Finding:
    text: str
    # Newest first.
    conversations: list[Summary] = field(default_factory=list)
    # Why it may have matched nothing, beyond having expired.
    hint: str = ""
    has_more: bool = False


def look_up(space: Space, texts: Sequence[str], *, actor: Actor) -> list[Finding]:
    """Tries each text as a conversation id, a task id, a turn id, a phone number and an e-mail address."""
    findings = [Finding(text) for text in texts]
    handles = [_handle_keys(space, finding) for finding in findings]
    by_handle = _conversations_by_handle({key for keys in handles for key in keys})
    spellings = [_spellings(text) for text in texts]
    named = live_turns(space).filter(
        turn_id__in=[name for names in spellings for name in names if name.isprintable()]
    )
    by_turn = dict(named.values_list("turn_id", "conversation_id"))

    candidates = []
    for finding, names, keys in zip(findings, spellings, handles, strict=True):
        finding.has_more = any(len(by_handle[key]) > MAX_PER_CUSTOMER for key in keys)
        candidates.append(
            {key_of(space, name) for name in names for key_of in (conversation_key, task_key)}
            | {by_turn[name] for name in names if name in by_turn}
            | {conversation for key in keys for conversation in by_handle[key][:MAX_PER_CUSTOMER]}
        )
    summaries = summarise(space, set().union(*candidates))
    for finding, keys in zip(findings, candidates, strict=True):
        found = {summaries[key].key: summaries[key] for key in keys if key in summaries}
        finding.conversations = sorted(found.values(), key=lambda summary: summary.last_at, reverse=True)

    matched = sorted({summary.key for summary in summaries.values()})
    write_receipt(
        space.id,
        "conversations.looked_up",
        kind=Receipt.Kind.QUALITY,
        actor=actor,
        target="conversations",
        conversation_key=matched[0] if len(matched) == 1 else None,
        item_ids=[str(key) for key in matched],
        detail={"asked": len(texts), "found": len(matched)},
    )
    return findings


def _spellings(text: str) -> set[str]:
    """Ids are exact, but a UUID is often shown in capitals, and a pasted id often brings its quotes."""
    bare = without_invisibles(text).strip("\"'`“”<>")
    is_uuid = re.fullmatch(r"[0-9A-F]{8}(-[0-9A-F]{4}){3}-[0-9A-F]{12}", bare)
    return {text, bare, bare.lower() if is_uuid else bare}


def _handle_keys(space: Space, finding: Finding) -> set[UUID]:
    if _ROUNDED.fullmatch(finding.text):
        finding.hint = _(
            "A spreadsheet has rounded this number. Format its column as text and export it again."
        )
    try:
        handles = typed_handles(space, finding.text)
    except Invalid as invalid:
        finding.hint, handles = f"{capfirst(invalid.cause)}.", []
    handles += [
        Handle(handle.type, re.sub(pattern, other, handle.value))
        for handle in handles
        for pattern, other in _WHATSAPP_SPELLINGS
    ]
    return {handle_key(space, handle) for handle in set(handles)}


def _conversations_by_handle(keys: Collection[UUID]) -> dict[UUID, list[UUID]]:
    """The latest of each, and one more if there is one."""
    links = HandleLink.objects.filter(handle_key__in=keys).annotate(
        place=Window(RowNumber(), partition_by=F("handle_key"), order_by="-id")
    )
    latest = links.filter(place__lte=MAX_PER_CUSTOMER + 1).order_by("-id")
    pairs = list(latest.values_list("handle_key", "conversation_id")[: MAX_CONVERSATIONS + 1])
    if len(pairs) > MAX_CONVERSATIONS:
        too_many = _("These customers have over %(most)d conversations. Split the list.")
        raise Invalid("", too_many % {"most": MAX_CONVERSATIONS})
    found = defaultdict(list)
    for key, conversation in pairs:
        found[key].append(conversation)
    return found
