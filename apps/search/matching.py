"""Confirms a search in one decrypted turn or message, and cuts the excerpts that show where it matched."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, NamedTuple

import msgspec

from apps.conversations.intake import handles_of
from apps.conversations.items import Event, Handoff, StoredItem
from apps.search.folding import fold, source_of
from apps.search.query import Part
from apps.search.readings import readings
from apps.turns.queries.reading import OpenTurn
from apps.turns.records.details import read_details
from apps.turns.records.record import DETAIL_ARGUMENTS, DETAIL_KEYS, DETAILS

MOST_EXCERPTS = 3
# How many characters an excerpt shows before its first match, and in all if that match is short.
_BEFORE, _LENGTH = 50, 160
_SPACE = re.compile(r"[\s\x00-\x1f]")

Place = Literal["message", "handle", "arguments", "result", "error", "prompt", "call", "value"]
_PLACES: dict[str, Place] = {"args": "arguments", "result_model": "result", "result_ui": "result"}
_encode = msgspec.json.Encoder().encode


class Excerpt(msgspec.Struct):
    place: Place
    # The speaker's role for a message, and otherwise the call's name, if there is one.
    name: str
    text: str
    # Where each match starts and ends in `text`, counted in Unicode characters.
    matches: list[tuple[int, int]]


class Passage(NamedTuple):
    place: Place
    name: str
    # A string, or any other JSON value.
    value: Any


@dataclass
class Found:
    """Which parts of a query were found, by their positions in it, and where."""

    parts: set[int] = field(default_factory=set)
    excerpts: list[Excerpt] = field(default_factory=list)

    def add(self, other: "Found") -> None:
        if not other.parts <= self.parts:
            self.parts |= other.parts
            self.excerpts = [*self.excerpts, *other.excerpts][:MOST_EXCERPTS]


def parts_in(parts: Sequence[Part], stored: bytes) -> set[int]:
    """A quick look at a whole row. It also finds what is in the row's ids and field names."""
    texts = [fold(text) for text in readings(stored)]
    return {place for place, part in enumerate(parts) if any(map(part.pattern.search, texts))}


def find_in(parts: Sequence[Part], passages: Iterable[Passage], found: Found) -> Found:
    """Adds the parts that `found` lacks."""
    for passage in passages:
        if len(found.parts) == len(parts):
            break
        as_sent, *decoded = readings(_encode(passage.value))
        for text in [as_sent[1:-1] if as_sent.startswith(b'"') else as_sent, *reversed(decoded)]:
            folded = fold(text)
            for place, part in enumerate(parts):
                if place not in found.parts and (match := part.pattern.search(folded)):
                    shown, excerpt = _excerpt(parts, passage, text.decode(), match)
                    found.add(Found({place, *shown}, [excerpt]))
    return found


def _excerpt(
    parts: Sequence[Part], passage: Passage, text: str, first: re.Match[bytes]
) -> tuple[set[int], Excerpt]:
    """Also returns which parts it shows."""
    at, until = _source_span(text, first)
    start = max(0, at - _BEFORE)
    end = min(len(text), max(start + _LENGTH, min(until, at + 10 * _LENGTH) + _BEFORE))
    # A character more on each side tells whether a word at the edge is whole.
    lead = min(start, 1)
    around = text[start - lead : end + 1]
    folded, opening = fold(around.encode()), "…" * lead
    spans, shown = [(at - start + lead, min(until, end) - start + lead)], set()
    for place, part in enumerate(parts):
        for match in islice(part.pattern.finditer(folded), 20):
            begins, ends = _source_span(around, match)
            if begins >= lead and ends <= end - start + lead:
                spans.append((begins, ends))
                shown.add(place)
    cut = opening + _SPACE.sub(" ", text[start:end]) + "…" * (end < len(text))
    return shown, Excerpt(passage.place, passage.name, cut, _joined(spans))


def _source_span(text: str, match: re.Match[bytes]) -> tuple[int, int]:
    start, end = source_of(text, match.start()), source_of(text, match.end() - 1) + 1
    # An accent that is a character of its own belongs to the last letter.
    while end < len(text) and not fold(text[end].encode()):
        end += 1
    return start, end


def _joined(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def passages_of_message(item: StoredItem) -> Iterator[Passage]:
    if isinstance(item, Handoff) and item.reason:
        yield Passage("message", "system", item.reason)
    if isinstance(item, Event):
        said = (item.content.text, item.content.transcript) if item.content else ()
        done = (item.action.result, item.action.operation) if item.action else ()
        for value in filter(None, (*said, *done, item.fields, item.canonical_type, item.object_refs)):
            yield Passage("message", item.speaker.role, value)
        if item.voice and item.voice.ani:
            yield Passage("handle", "", item.voice.ani)
    yield from (Passage("handle", "", handle.value) for handle in handles_of(item))


def passages_of_turn(opened: OpenTurn) -> Iterator[Passage]:
    """What a reader of the turn can see. Arguments that wait for the second masking pass are not in it."""
    record, contents = opened.frame.record, opened.contents
    details = read_details(contents)
    for detail in details.values():
        if detail.error:
            for text in detail.error.message, detail.error.type:
                yield Passage("error", detail.name or "", text)
    unused = set(contents) - (DETAIL_KEYS if details else set())
    for owner, position, member, key in record.blob_uses():
        if key in unused:
            unused.remove(key)
            call = record.calls[position] if owner == "calls" else None
            place = "error" if call and call.failed and member != "args" else _PLACES.get(member, "value")
            yield Passage(place, call.label if call else "", contents[key])
    yield from (Passage("value", "", contents[key]) for key in sorted(unused))
    for call in record.calls:
        yield Passage("call", "", call.name or "")
        if call.status != "ok":
            yield Passage("error", call.label, call.status)
        yield from (Passage("result", call.label, [seen.ref, seen.fields]) for seen in call.observations)
    for stated in (
        *record.interactions,
        *record.effects,
        *(claim.value for claim in record.claims if claim.value),
    ):
        yield Passage("value", "", stated)
    if any(detail.has_prompt for detail in details.values()):
        yield Passage(
            "prompt", "", msgspec.json.decode(contents[DETAILS], type=dict[str, msgspec.Raw]).get("items", "")
        )
        yield Passage("prompt", "", contents.get(DETAIL_ARGUMENTS, ""))
