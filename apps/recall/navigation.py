"""The three ways to look through a customer's history: search, timeline and open.

An `episode` stands for the messages of a conversation. Its id is that of one of them, so any item's id opens the
conversation around it.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal
from uuid import UUID

from msgspec import Meta, Struct, field

from apps.audit.actors import Actor
from apps.conversations.handles import Handle
from apps.conversations.intake import handles_of
from apps.conversations.items import ObjectRef
from apps.conversations.models import HandleLink
from apps.conversations.selectors import Anchor, open_handle, open_message
from apps.core import wire
from apps.core.damage import readable
from apps.core.errors import Forbidden, Invalid, NotFound
from apps.core.wire import Id, Short, Wire
from apps.recall.matching import best_matches
from apps.recall.receipts import record_release
from apps.recall.release import Ask, Decision, Verdict, decide
from apps.recall.wording import as_name, channel_of, estimated_tokens, line_of, reference_of
from apps.spaces.models import Source
from apps.spaces.vocabulary import Verification

MOST_OPENED = 100
_LISTED_CHARACTERS, _OPENED_CHARACTERS = 400, 2000
_ITEM_KINDS = {
    "message": "episode",
    "action": "action",
    "system_event": "system_event",
    "handoff": "system_event",
}
_NOT_APPLIED = ("when", "categories", "item_statuses", "outcome", "where")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

ItemKind = Literal["episode", "fact", "open_item", "action", "object", "trait", "system_event"]
Limit = Annotated[int, Meta(ge=1, le=100)]


class Filters(Wire):
    """`when`, `categories`, `item_statuses`, `outcome` and `where` are not applied, and come back in `ignored`."""

    since: datetime | None = None
    until: datetime | None = None
    channels: Annotated[list[Short], Meta(max_length=100)] = []
    item_kinds: list[ItemKind] = []
    object: ObjectRef | None = None
    show_expired: bool | None = None
    when: str | None = None
    categories: list[str] = []
    item_statuses: list[str] = []
    outcome: str | None = None
    where: dict[str, Any] | None = None


class Search(Wire, kw_only=True):
    query: Annotated[str, Meta(min_length=1, max_length=2000, description="Words that the text would have.")]
    filters: Filters = field(default_factory=Filters)
    max_tokens: Annotated[int, Meta(ge=50, le=4000)] = 800
    limit: Limit | None = None


class Leafing(Wire, kw_only=True):
    filters: Filters = field(default_factory=Filters)
    cursor: Annotated[str, Meta(max_length=100)] | None = None
    limit: Limit = 20


class HistoryItem(Struct, omit_defaults=True):
    id: UUID
    kind: str
    text: str
    at: datetime
    source_id: UUID
    channel: str | None = None


class Window(Struct):
    since: datetime
    until: datetime


class Listed(Struct, kw_only=True):
    items: list[HistoryItem]
    withheld: int
    as_of: datetime
    # The period that was really read.
    window: Window
    ignored: list[str]
    about_unlinked: bool = False


class Found(Listed, kw_only=True):
    tokens_used: int


class TimelinePage(Listed, kw_only=True):
    next_cursor: str | None


class Episode(Struct, kw_only=True):
    id: UUID
    kind: str = "episode"
    summary: str
    timeline: list[HistoryItem]
    as_of: datetime


def require_navigation(reader: Source) -> None:
    if not reader.space.policy.rules:
        raise NotFound("This space releases no history. A `policy` diff with a rule turns that on.")
    if not reader.navigation_enabled:
        raise Forbidden("This source may not navigate history: `navigation_enabled` is off.")


def search(ask: Ask, wanted: Search, *, actor: Actor) -> Found:
    """The best matches first."""
    decision, candidates, facts = _narrowed(ask, wanted.filters)
    length = min(_LISTED_CHARACTERS, 2 * wanted.max_tokens)
    items: list[HistoryItem] = []
    quoted, spent = [], 0
    for verdict, start in best_matches(wanted.query, candidates, ask.reader, length):
        item = _item(verdict, line_of(verdict.event, ask.reader, length, start))
        if items and (len(items) == wanted.limit or spent + estimated_tokens(item.text) > wanted.max_tokens):
            break
        items.append(item)
        quoted.append(verdict)
        spent += estimated_tokens(item.text)
    record_release(decision, "search", quoted, actor=actor)
    return Found(items=items, tokens_used=spent, **facts)


def timeline(ask: Ask, wanted: Leafing, *, actor: Actor) -> TimelinePage:
    """The newest first. A conversation's messages are one item for each UTC day, which quotes the first."""
    before = _position_in(wanted.cursor) if wanted.cursor else None
    decision, candidates, facts = _narrowed(ask, wanted.filters)
    groups: dict[object, list[Verdict]] = {}
    for verdict in reversed(candidates):
        event = verdict.event
        key = (event.conversation, event.author.id, event.at.date()) if event.kind == "message" else event.id
        groups.setdefault(key, []).append(verdict)
    ahead = [group for group in groups.values() if not before or _position(group[0]) < before]
    shown = sorted(ahead, key=lambda group: _position(group[0]), reverse=True)[: wanted.limit]
    items = []
    for first, *rest in shown:
        line = line_of(first.event, ask.reader, _LISTED_CHARACTERS)
        items.append(_item(first, f"{len(rest) + 1} messages, beginning with {line}" if rest else line))
    record_release(decision, "timeline", [group[0] for group in shown], actor=actor)
    cursor = "{}.{}".format(*_position(shown[-1][0])) if len(ahead) > len(shown) else None
    return TimelinePage(items=items, next_cursor=cursor, **facts)


def open_item(ask: Ask, item_id: Id, *, actor: Actor) -> Episode:
    """An item that is withheld, or is somebody else's, answers exactly as one that does not exist."""
    require_navigation(ask.reader)
    wanted = _parsed(item_id)
    decision = decide(ask, ask.reader.space.policy)
    released = decision.released[::-1]
    if not (found := next((verdict for verdict in released if verdict.event.id == wanted), None)):
        raise _no_such_item()
    whole = [verdict for verdict in released if verdict.event.conversation == found.event.conversation]
    first = max(0, min(whole.index(found) - MOST_OPENED // 4, len(whole) - MOST_OPENED))
    shown = whole[first : first + MOST_OPENED]
    summary = (
        f"Events {first + 1} to {first + len(shown)} of {len(whole)} in this conversation, oldest first."
    )
    items = [_item(verdict, line_of(verdict.event, ask.reader, _OPENED_CHARACTERS)) for verdict in shown]
    for item in items:
        item.kind = "message" if item.kind == "episode" else item.kind
    record_release(decision, "open", shown, actor=actor)
    return Episode(id=found.event.id, summary=summary, timeline=items, as_of=decision.now)


def ask_about_item(reader: Source, item_id: Id, place: Anchor | None, verification: Verification) -> Ask:
    """For a caller that names no customer. The item is then read as part of its own customer's history."""
    require_navigation(reader)
    for message, item in readable(reader.space.messages.filter(id=_parsed(item_id)), open_message):
        links = HandleLink.objects.filter(conversation_id=message.conversation_id).order_by("id")[:1]
        handles: Sequence[Handle] = handles_of(item) or [open_handle(reader.space, link) for link in links]
        if handles:
            return Ask(reader, handles[0], place, verification)
    raise _no_such_item()


def _narrowed(ask: Ask, filters: Filters) -> tuple[Decision, list[Verdict], dict[str, Any]]:
    """The decision, what it releases that passes the filters, and the members that both listings have."""
    require_navigation(ask.reader)
    since, until = (_moment(getattr(filters, name), f"filters.{name}") for name in ("since", "until"))
    if since and until and since > until:
        raise Invalid("filters.since", "later than `until`")
    decision = decide(replace(ask, with_expired=bool(filters.show_expired)), ask.reader.space.policy)
    channels = {as_name(channel).casefold() for channel in filters.channels}
    about = filters.object and reference_of(filters.object)
    kinds = set(filters.item_kinds) & set(_ITEM_KINDS.values())
    passing = [
        verdict
        for verdict in decision.released
        if (not since or verdict.event.at >= since)
        and (not until or verdict.event.at <= until)
        and (not channels or (channel_of(verdict.event) or "").casefold() in channels)
        and (not kinds or _ITEM_KINDS[verdict.event.kind] in kinds)
        and (not about or about in map(reference_of, getattr(verdict.event.item, "object_refs", ())))
    ]
    ignored = [name for name in _NOT_APPLIED if getattr(filters, name)]
    ignored += [f"item_kinds:{kind}" for kind in sorted(set(filters.item_kinds) - kinds)]
    window = Window(max(decision.since, since or decision.since), min(decision.now, until or decision.now))
    facts = {"withheld": decision.withheld, "as_of": decision.now, "window": window, "ignored": ignored}
    return decision, passing, facts


def _moment(moment: datetime | None, name: str) -> datetime | None:
    wire.check_moment(moment, name)
    return moment.replace(tzinfo=moment.tzinfo or UTC) if moment else None


def _item(verdict: Verdict, text: str) -> HistoryItem:
    event = verdict.event
    return HistoryItem(event.id, _ITEM_KINDS[event.kind], text, event.at, event.author.id, channel_of(event))


def _position(verdict: Verdict) -> tuple[int, int]:
    return (verdict.event.at - _EPOCH) // timedelta(microseconds=1), verdict.event.id.int


def _position_in(cursor: str) -> tuple[int, int]:
    try:
        microseconds, number = map(int, cursor.split("."))
    except ValueError:
        raise Invalid("cursor", "not a `next_cursor` that this server gave") from None
    return microseconds, number


def _parsed(item_id: str) -> UUID:
    try:
        return UUID(item_id)
    except ValueError:
        raise _no_such_item() from None


def _no_such_item() -> NotFound:
    return NotFound("This customer's history has no such item that this source may read.")
