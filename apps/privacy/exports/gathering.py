"""Collects one customer's messages and turns, with how long each is kept."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

import msgspec
from django.db.models import QuerySet
from django.utils.translation import gettext as _

from apps.conversations.items import Event, Handoff, StoredItem
from apps.conversations.models import Conversation, Message
from apps.conversations.selectors import alias_groups, belonging_to, open_message
from apps.core.crypto.canonical import digest
from apps.core.damage import Damage
from apps.core.errors import TooLarge
from apps.core.escapes import decodings
from apps.privacy.coverage import scope_of
from apps.privacy.exports.contents import Kept, Said, ToolCall, Transcript, Value, Work
from apps.privacy.exports.ownership import ONLY_THE_OWNER, Owner
from apps.privacy.targets import Target
from apps.scores.reading import whole, within_conversations
from apps.scores.selectors import live_scores
from apps.spaces.documents import SHORT_TIER
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.reading import OpenTurn, open_turn
from apps.turns.storage.retention import live_messages, live_turns, message_life, promotion_ends

MOST_ITEMS = 10_000
MOST_VALUE_BYTES = 64 * 2**20
# A shorter note, such as "ok", is in other values by chance.
_SHORTEST_QUOTED_NOTE = 8
_HELD = Kept("legal_hold", None)


class Gathering:
    """Reads everything when it is made. The caller holds the space's content lock, so nothing goes meanwhile."""

    def __init__(self, space: Space, target: Target) -> None:
        self._space, self._scope = space, scope_of(target)
        self._bytes_left = MOST_VALUE_BYTES
        self.damage: Damage[Any] = Damage()
        self.task_keys: set[UUID] = set()
        keys = self._scope.keys
        # Not by their task: the conversations in a task may be anybody's.
        turns = live_turns(space).filter(conversation_id__in=keys)
        messages = live_messages(space).filter(conversation_id__in=keys)
        if any(rows[: MOST_ITEMS + 1].count() > MOST_ITEMS for rows in (turns, messages)):
            raise TooLarge(_("A package holds at most 10,000 turns and 10,000 messages."))

        in_order = messages.select_related("conversation", "task").order_by("occurred_at", "arrived_at")
        said = list(self.damage.readable(in_order, open_message))
        self.owner = Owner(space, target, (item for _message, item in said))
        notes = (_note_in(item) for _message, item in said)
        self._notes = {_readings(note)[-1] for note in notes if len(note) >= _SHORTEST_QUOTED_NOTE}
        self._groups = {key: frozenset(group) for key, group in alias_groups(keys).items()}
        # The messages are asked as well as the links, because a damaged link names nobody.
        with_others = {message.conversation_id for message, item in said if self.owner.people_in(item).others}
        with_others |= self._scope.shared
        self._shared = {
            group
            for group in set(self._groups.values())
            if group & with_others or not self.owner.is_alone_in(group)
        }
        self.shared_keys: set[UUID] = set().union(*self._shared)
        self.transcripts = self._transcripts([*self._said(said), *self._work(turns), *self._scores()])
        # The conversations that the package has anything of, under every id that they go by.
        self.keys = {key for transcript in self.transcripts for key in self._groups[transcript.key]}

    def _transcripts(self, entries: Iterable[tuple[UUID, Said | Work]]) -> list[Transcript]:
        by_group: dict[frozenset[UUID], list[tuple[UUID, Said | Work]]] = defaultdict(list)
        for key, entry in sorted(entries, key=lambda pair: pair[1].at):
            by_group[self._groups[key]].append((key, entry))
        return [
            Transcript(
                key=pairs[0][0],
                shared=group in self._shared,
                kept=_longest(entry.kept for _key, entry in pairs),
                entries=[entry for _key, entry in pairs],
            )
            for group, pairs in by_group.items()
        ]

    def _said(self, said: list[tuple[Message, StoredItem]]) -> Iterator[tuple[UUID, Said]]:
        extensions = self._extensions()
        for message, item in said:
            key = message.conversation_id
            if _is_internal(item) or (
                self._groups[key] in self._shared and self.owner.people_in(item) != ONLY_THE_OWNER
            ):
                continue
            is_held = message.conversation.held or (message.task and message.task.held)
            kept = _longest(
                [Kept("recent", message.arrived_at + message_life(self._space)), *extensions[key]]
            )
            entry = Said(message.occurred_at, message.kind, _HELD if is_held else kept)
            # Of other items only the fact is given. A handoff's reason is a note between agents.
            if isinstance(item, Event):
                self._describe(entry, item)
            self.task_keys.update(filter(None, [message.task_id]))
            yield key, entry

    def _describe(self, entry: Said, event: Event) -> None:
        entry.speaker, entry.channel = event.speaker.role, event.channel
        entry.name = event.action.operation if event.action else event.canonical_type
        if event.content and event.content.type != "text":
            entry.attachment = event.content.type
        details = {"fields": event.fields, "result": event.action and event.action.result}
        if event.kind == "message":
            entry.text = event.text
        else:
            details["text"] = event.text
        entry.details = self._value({name: value for name, value in details.items() if value})

    def _extensions(self) -> dict[UUID, list[Kept]]:
        """What keeps each conversation's messages past their first week: its promotion, and its kept turns."""
        found: dict[UUID, list[Kept]] = defaultdict(list)
        promoted = Conversation.objects.filter(id__in=self._scope.keys, promoted_at__isnull=False)
        for key, *clocks in promoted.values_list("id", "promoted_at", "complaint_at"):
            found[key].append(Kept("promotion", max(promotion_ends(self._space.recording, *clocks))))
        for turn in Turn.objects.filter(belonging_to(self._scope.keys), kept_since__isnull=False):
            for key in {*self._groups.get(turn.conversation_id, ()), turn.task_id or turn.conversation_id}:
                found[key] = [_longest([*found[key], *self._kept_tier(turn)])]
        return found

    def _kept_tier(self, turn: Turn) -> Iterator[Kept]:
        recording = self._space.recording
        if turn.kept_since:
            # To the person, the turns of one family are one piece of work.
            because: Any = "flag" if turn.kept_reason == Turn.KeptReason.FAMILY else turn.kept_reason
            yield Kept(because, turn.kept_since + timedelta(days=recording.kept_days))
        if turn.complaint_at:
            yield Kept("promotion", turn.complaint_at + timedelta(days=recording.days_for_complaints))
        if turn.last_run_at:
            yield Kept("scenario", turn.last_run_at + timedelta(days=recording.scenario_days))

    def _work(self, turns: QuerySet[Turn]) -> Iterator[tuple[UUID, Work]]:
        """A turn names nobody, so in a shared conversation there is no telling whom it served."""
        own = turns.exclude(conversation_id__in=self.shared_keys)
        loaded = own.select_related("cohort", "conversation", "task", "body").iterator(chunk_size=20)
        for turn, opened in self.damage.readable(loaded, partial(open_turn, self._space)):
            self.task_keys.update(filter(None, [turn.task_id]))
            yield turn.conversation_id, self._work_of(opened)

    def _scores(self) -> Iterator[tuple[UUID, Said]]:
        """As with turns, there is no telling whom a score is about in a shared conversation."""
        own, extensions = set(self._scope.keys) - self.shared_keys, self._extensions()
        scores = whole(live_scores(self._space).filter(within_conversations(own)))
        for score in scores.prefetch_related("conversation", "turn__conversation", "turn__task"):
            turn = score.turn
            conversation = turn.conversation if turn else score.conversation
            if not conversation or conversation.id not in own:
                continue
            if turn:
                kept = _longest([Kept("recent", turn.arrived_at + SHORT_TIER), *self._kept_tier(turn)])
            else:
                recent = Kept("recent", score.created_at + message_life(self._space))
                kept = _longest([recent, *extensions[conversation.id]])
            is_held = conversation.held or (turn and turn.task and turn.task.held)
            # What a colleague wrote is an internal note.
            comment = "" if score.given_by else score.readable_comment
            details = {"value": score.value, "label": score.grade.label, "comment": comment}
            given = self._value({name: cell for name, cell in details.items() if cell not in (None, "")})
            name = score.grade.name
            yield (
                conversation.id,
                Said(score.created_at, "score", _HELD if is_held else kept, name=name, details=given),
            )

    def _work_of(self, opened: OpenTurn) -> Work:
        """Prompts, errors and context are not copied: they hold the company's instructions and notes."""
        turn, record = opened.turn, opened.frame.record
        kept = _longest([Kept("recent", turn.arrived_at + SHORT_TIER), *self._kept_tier(turn)])
        calls = [
            ToolCall(
                call.label,
                call.status,
                arguments=self._blob(opened, call.args),
                result=self._blob(opened, call.result_model or call.result_ui),
                observed=self._value(msgspec.to_builtins(call.observations)),
            )
            for call in record.calls
            if call.kind == "tool"
        ]
        return Work(
            turn.started_at,
            turn.turn_id,
            record.agent.name,
            _HELD if opened.held else kept,
            calls,
            interactions=self._value(msgspec.to_builtins(record.interactions)),
            document=self._blob(opened, record.output.document),
        )

    def _blob(self, opened: OpenTurn, key: str | None) -> Value | None:
        if not key:
            return None
        if key in opened.withheld:
            return Value(left_out="awaits_masking")
        blob = opened.frame.record.blobs[key]
        if key not in opened.contents:
            return Value(blob.sha256, left_out="kept_elsewhere" if blob.pointer else "not_stored")
        return self._screened(msgspec.json.decode(opened.contents[key]), blob.sha256)

    def _value(self, content: Any) -> Value | None:
        return self._screened(content, digest(content)) if content else None

    def _screened(self, content: Any, sha256: str) -> Value:
        text = msgspec.json.encode(content).decode()
        readings = _readings(text)
        if any(note in readings[-1] for note in self._notes):
            return Value(left_out="internal")
        if self.owner.others_are_named_in(*readings):
            return Value(left_out="other_people")
        if len(text) > self._bytes_left:
            return Value(sha256, left_out="too_large")
        self._bytes_left -= len(text)
        return Value(sha256, content)


def _is_internal(item: StoredItem) -> bool:
    return isinstance(item, Event) and item.visibility == "internal"


def _note_in(item: StoredItem) -> str:
    if isinstance(item, Handoff):
        return item.reason or ""
    return (item.text or "") if isinstance(item, Event) and _is_internal(item) else ""


def _readings(text: str) -> list[str]:
    """The text as it is and after each round of decoding. White space is evened out, since escapes change it."""
    return [" ".join(reading.split()) for reading in (text, *decodings(text))]


def _longest(periods: Iterable[Kept]) -> Kept:
    return max(periods, key=lambda kept: kept.until.timestamp() if isinstance(kept.until, datetime) else 1e18)
