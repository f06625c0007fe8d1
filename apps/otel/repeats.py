"""Tells words that are said again from history that is sent again.

A message's key counts how often its span has had the same words. That count is too low when the agent trims its
history, or leaves it with the model's provider, so a second "yes" would be taken for the first. But the first was
stored before the message that the second follows, and that shows them to be two. Where the agent also repeats itself,
what shows it is that the conversation has moved on since the first.
"""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta

from msgspec.structs import replace

from apps.conversations.items import Event
from apps.conversations.models import Message
from apps.conversations.selectors import anchor_of, open_message
from apps.core.chunks import in_chunks
from apps.core.damage import readable
from apps.otel.grouping import Group
from apps.otel.parts import Part
from apps.otel.pool import Key
from apps.otel.spans import moment
from apps.otel.talk import SPEAKERS, Line
from apps.otel.threads import MARGIN, Place, message_key
from apps.spaces.models import Space

# With no history to go by, the same words are new if they were stored at least this long before the turn.
_PAUSE = timedelta(seconds=1)
# How many of a conversation's latest messages are read to tell whether it has moved on.
_LATEST = 5

# When a message was said, and by whom.
_Said = tuple[datetime, str]


def mark_repeats(space: Space, groups: list[Group], lines: Mapping[Key, list[Line]]) -> None:
    """Gives a key of its own to each question or answer among `lines` that repeats an earlier message."""
    endings = [
        (group, prefix, part, _ending(lines[part.key]))
        for group in groups
        for prefix in [message_key(space, group, "")]
        for part in group.speakers
        if _is_whole(part, lines.get(part.key))
    ]
    times = _stored_times(space, {prefix + line.key for _, prefix, _, ending in endings for line in ending})
    arriving: dict[str, list[_Said]] = defaultdict(list)
    for group, prefix, part, ending in sorted(endings, key=lambda entry: entry[2].start):
        # Of a turn's calls, the one that ended first is exported first, so later ones agree with it.
        mark = min(group.speakers, key=lambda speaker: speaker.end).span_id
        began_at = moment(group.parts[0].start) - MARGIN
        earliest = began_at - _PAUSE
        for line in ending:
            key, is_history = line.key, line.role == "ai_agent" and not line.is_output
            stored_at = times.get(prefix + key, began_at)
            is_repeat = not is_history and stored_at < min(earliest, began_at)
            if not is_repeat and stored_at < began_at and line.role == "customer":
                is_repeat = _starts_an_answer(group, part, lines[part.key]) and _has_moved_on(
                    space, group, arriving[prefix], stored_at, began_at
                )
            if is_repeat:
                key = f"{mark}:{key}"
                lines[part.key][lines[part.key].index(line)] = replace(line, key=key)
                if line.is_output and part.talk:
                    part.talk = replace(part.talk, answer=key)
            said_at = moment(line.time)
            earliest = times[prefix + key] = min(times.get(prefix + key, said_at), said_at)
            arriving[prefix].append((earliest, line.role))


def _starts_an_answer(group: Group, part: Part, lines: list[Line]) -> bool:
    """Not if the turn resumes after a tool, or if the call is about an exchange that is already over."""
    first = group.speakers[0].talk
    if not first or not part.talk or first.follows_tool:
        return False
    return part.talk.follows_tool or [line.role for line in lines if not line.is_output][-1] != "ai_agent"


def _has_moved_on(space: Space, group: Group, arriving: list[_Said], since: datetime, until: datetime) -> bool:
    """Whether, between the two times, the customer said something else or had an answer and time to read it."""
    anchor = anchor_of(space, *Place.of(group))
    assert anchor
    stored = Message.objects.filter(
        conversation_id=anchor.key, kind="message", occurred_at__gt=since, occurred_at__lt=until
    )
    said = [one for one in arriving if since < one[0] < until] + [
        (event.occurred_at, event.speaker.role)
        for _message, event in readable(stored.order_by("-occurred_at")[:_LATEST], open_message)
        if isinstance(event, Event)
    ]
    latest = max((time for time, _role in said), default=until)
    return latest < until - _PAUSE or any(role == "customer" for _time, role in said)


def _is_whole(part: Part, lines: list[Line] | None) -> bool:
    """Log records may bring a call's messages a few at a time."""
    return bool(lines) and (not part.logged_lines or any(line.is_output for line in lines or ()))


def _ending(lines: list[Line]) -> list[Line]:
    """The agent's message before the question if there is one, then the question, then the output."""
    asked_at = max((n for n, line in enumerate(lines) if line.role == "customer"), default=None)
    if asked_at is None:
        return []
    before = [line for line in lines[:asked_at] if line.role == "ai_agent"][-1:]
    return [*before, lines[asked_at], *(line for line in lines if line.is_output and line.role in SPEAKERS)]


def _stored_times(space: Space, keys: set[str]) -> dict[str, datetime]:
    by_id = {space.vault.keyed_hash("message", key): key for key in keys}
    return {
        by_id[message_id]: occurred_at
        for chunk in in_chunks(by_id)
        for message_id, occurred_at in Message.objects.filter(id__in=chunk).values_list("id", "occurred_at")
    }
