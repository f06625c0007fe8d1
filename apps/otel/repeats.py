"""Decides whether a message is a new one with the same words, or an old one sent again as history.

A message's key counts how often its span has had the same words. That count is too low when the agent trims its
history, or leaves it with the model's provider, so a second "yes" would be taken for the first. The two are told
apart by time: the first "yes" was stored before the agent's message that the second one answers. If the agent's
message is a repeat too, the "yes" counts as new when the conversation has moved on since the first one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from apps.conversations.items import Event
from apps.conversations.selectors import open_message
from apps.core.chunks import in_chunks
from apps.core.damage import readable
from apps.otel.grouping import Group
from apps.otel.parts import Part
from apps.otel.pool import Pool
from apps.otel.spans import moment
from apps.otel.talk import SPEAKERS, Line
from apps.otel.threads import MARGIN, Place, Threads, message_key, times_of_messages
from apps.spaces.models import Space

# With no history to go by, the same words are new if they were stored at least this long before the turn.
_PAUSE = timedelta(seconds=1)
# How many of a conversation's latest messages are read to tell whether it has moved on.
_LATEST = 5


class _Talk(NamedTuple):
    """The messages of one call, or those that a turn stored before its conversation was known."""

    group: Group
    parts: list[Part]
    lines: list[Line]
    stored_in: Place | None = None


def mark_repeats(space: Space, groups: Iterable[Group], pool: Pool, threads: Threads) -> None:
    """Gives a key of its own to each question or answer that repeats an earlier message."""
    talks = [talk for group in groups for talk in _talks(group, pool, threads)]
    history = _History(space, threads, talks)
    for talk in sorted(talks, key=lambda talk: talk.parts[0].start):
        if not (keys := history.add(talk)):
            continue
        if talk.stored_in:
            threads.rename_when_moved(talk.stored_in, keys)
        for part in talk.parts:
            if lines := pool.lines.get(part.key):
                lines[:] = [replace(line, key=keys.get(line.key, line.key)) for line in lines]
            if part.talk and part.talk.answer in keys:
                part.talk = replace(part.talk, answer=keys[part.talk.answer])


def _talks(group: Group, pool: Pool, threads: Threads) -> Iterator[_Talk]:
    # Log records bring a call's messages a few at a time. Until its output comes, the last may be history.
    whole = [
        part
        for part in group.speakers
        if not part.logged_lines or any(line.is_output for line in part.logged_lines)
    ]
    moving = defaultdict(list)
    for part in whole:
        if (home := pool.home.get(part.key)) and (old := Place.of(home.frame.record)) != Place.of(group):
            moving[old].append(part)
    for old, parts in moving.items():
        yield _Talk(group, parts, threads.lines_of(old, parts), old)
    for part in whole:
        if lines := pool.lines.get(part.key):
            yield _Talk(group, [part], part.logged_lines or lines)


class _History:
    """When each message was first said: in what is stored, and in the talks that were added."""

    def __init__(self, space: Space, threads: Threads, talks: list[_Talk]) -> None:
        self._threads = threads
        self._prefixes = {talk.group: message_key(space, talk.group, "") for talk in talks}
        keys = {self._prefixes[talk.group] + line.key for talk in talks for line in _ending(talk.lines)}
        by_id = {space.vault.keyed_hash("message", key): key for key in keys}
        self._times: dict[str, datetime] = {
            by_id[message_id]: occurred_at
            for chunk in in_chunks(by_id)
            for message_id, occurred_at in times_of_messages(set(chunk))
        }
        # For each conversation, the time and the speaker of what was added.
        self._added: dict[Place, list[tuple[datetime, str]]] = defaultdict(list)

    def add(self, talk: _Talk) -> dict[str, str]:
        """Records a call's messages. For each that repeats an earlier message, maps its key to a new one."""
        group, prefix, keys = talk.group, self._prefixes[talk.group], {}
        # Of a turn's calls, the one that ended first is exported first, so later ones agree with it.
        mark = min(group.speakers, key=lambda speaker: speaker.end).span_id
        began_at = moment(group.parts[0].start) - MARGIN
        earliest = began_at - _PAUSE
        for line in _ending(talk.lines):
            key, is_question = line.key, line.role == "customer"
            stored_at = self._times.get(prefix + key, began_at)
            may_repeat = stored_at < began_at and (is_question or line.is_output)
            if may_repeat and (
                stored_at < earliest or (is_question and self._asks_again(talk, stored_at, began_at))
            ):
                key = keys[line.key] = f"{mark}:{key}"
            said_at = moment(line.time)
            earliest = self._times[prefix + key] = min(self._times.get(prefix + key, said_at), said_at)
            self._added[Place.of(group)].append((earliest, line.role))
        return keys

    def _asks_again(self, talk: _Talk, since: datetime, until: datetime) -> bool:
        """Whether, between the two times, the customer said something else or had time to read an answer."""
        if not _starts_an_answer(talk):
            return False
        place = Place.of(talk.group)
        stored = self._threads.stored(place).filter(
            kind="message", occurred_at__gt=since, occurred_at__lt=until
        )
        said = [(time, role) for time, role in self._added[place] if since < time < until] + [
            (event.occurred_at, event.speaker.role)
            for _message, event in readable(stored.order_by("-occurred_at")[:_LATEST], open_message)
            if isinstance(event, Event)
        ]
        latest = max((time for time, _role in said), default=until)
        return latest < until - _PAUSE or any(role == "customer" for _time, role in said)


def _starts_an_answer(talk: _Talk) -> bool:
    """Whether the turn begins to answer a question.

    It does not if it resumes after a tool, or if the call's history already ends with the agent's answer.
    """
    first, own = talk.group.speakers[0].talk, talk.parts[0].talk
    if not first or not own or first.follows_tool:
        return False
    return own.follows_tool or [line.role for line in talk.lines if not line.is_output][-1:] != ["ai_agent"]


def _ending(lines: list[Line]) -> list[Line]:
    """The agent's message before the question if there is one, then the question, then the output."""
    asked_at = max((n for n, line in enumerate(lines) if line.role == "customer"), default=None)
    if asked_at is None:
        return []
    before = [line for line in lines[:asked_at] if line.role == "ai_agent"][-1:]
    return [*before, lines[asked_at], *(line for line in lines if line.is_output and line.role in SPEAKERS)]
