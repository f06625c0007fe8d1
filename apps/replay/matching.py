"""Works out the hashes under which a replayed agent will ask for each recorded call.

A runner answers a call by the hash of its live arguments. The agent reads masked messages and results, so
what it takes from them now carries a marker, while a secret of its own is as it was. Where the record cannot
tell which happened, the case offers the call under each hash.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec

from apps.core.crypto.canonical import digest
from apps.core.masking import cards
from apps.core.masking.folding import fold
from apps.core.masking.text import marker
from apps.core.masking.vocabulary import MARKER
from apps.turns.records.frames import Frame

MAX_GUESSES = 8
_MOST_TEXTS = 200
_MARKER = re.compile(MARKER.pattern.decode())
# What the `pii_model` pass leaves in arguments, such as `[person_1]`.
_PLACEHOLDER = re.compile(r"\[[a-z_]{1,40}_\d{1,6}\]")
_SHAPES = {
    marker("cvv"): re.compile(r"\d{3,4}"),
    marker("password"): re.compile(r"[^\n]{1,64}"),
    marker("secret"): re.compile(r"\S{1,1024}"),
}


class _Seen:
    """The masked text that the replayed agent has been given so far."""

    def __init__(self) -> None:
        self.markers: set[str] = set()
        self.texts: list[str] = []

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            if markers := _MARKER.findall(text):
                self.markers.update(markers)
                self.texts.append(text)
        del self.texts[:-_MOST_TEXTS]

    def version_of(self, argument: str) -> str:
        """The argument as it would be if it were taken from this text."""
        if _MARKER.search(argument) and len(pieces := _PLACEHOLDER.split(argument)) > 1:
            return next((text for text in self.texts if _fits(pieces, text)), argument)
        # A number that its context showed to be a card can reach a tool without that context.
        numbers = {argument[one.start : one.end]: one.digits for one in cards.candidates(fold(argument))}
        for number, digits in islice(numbers.items(), _MOST_TEXTS):
            if (withheld := marker("card", digits[-4:])) in self.markers:
                argument = argument.replace(number, withheld)
        return argument

    def is_source_of(self, argument: str) -> bool:
        """A marker alone proves nothing: every withheld password looks the same."""
        return not _MARKER.fullmatch(argument) and any(
            argument in text or (text in argument and not _MARKER.fullmatch(text)) for text in self.texts
        )


def live_hashes(
    frame: Frame, contents: Mapping[str, msgspec.Raw], messages: Iterable[str]
) -> dict[str, list[str]]:
    """By call id, the likeliest first. The hash of unmasked arguments is left out when it cannot be needed."""

    def read(key: str | None) -> Any:
        return msgspec.json.decode(contents[key]) if key and key in contents else None

    def masked_texts(key: str | None) -> Iterable[str]:
        return _strings(read(key)) if key and key in contents and MARKER.search(contents[key]) else ()

    seen, hashes = _Seen(), {}
    seen.add(messages)
    for source in frame.record.reads:
        seen.add(masked_texts(source.blob))
    for call in frame.record.calls:
        if recorded := frame.original_args_hashes.get(call.call_id, call.args_hash):
            found = _candidates(read(call.args), recorded, seen) if seen.markers else [recorded]
            hashes[call.call_id] = list(dict.fromkeys(found))
        seen.add(masked_texts(call.result_model))
    return hashes


def _candidates(stored: Any, recorded: str, seen: _Seen) -> list[str]:
    arguments = _with_strings(stored, seen.version_of)
    masked = [text for text in _strings(arguments) if _MARKER.search(text)]
    if not seen.markers.issuperset(found for text in masked for found in _MARKER.findall(text)):
        return [recorded]
    guesses = [digest(guess) for guess in islice(_guesses(arguments, seen), MAX_GUESSES)]
    if not masked:
        return [recorded, *guesses]
    if any(map(seen.is_source_of, masked[:_MOST_TEXTS])):
        return [digest(arguments), *guesses]
    return [digest(arguments), recorded, *guesses]


def _guesses(arguments: Any, seen: _Seen) -> Iterator[Any]:
    """A code or password that reached a tool under an innocent name was stored as it was."""
    shapes = {withheld: shape for withheld, shape in _SHAPES.items() if withheld in seen.markers}
    for argument in islice(dict.fromkeys(_strings(arguments)), _MOST_TEXTS):
        for withheld, shape in shapes.items():
            hidden = shape.fullmatch(argument) and not any(argument in text for text in seen.texts)
            if hidden and not _MARKER.search(argument):
                yield _swapped(arguments, argument, withheld)


def _swapped(value: Any, old: str, new: str) -> Any:
    return _with_strings(value, lambda text: new if text == old else text)


def _fits(pieces: list[str], text: str) -> bool:
    """Whether the text is these pieces, in order, with anything between them."""
    first, *middle, last = pieces
    position = len(first)
    for piece in middle:
        if (position := text.find(piece, position)) < 0:
            return False
        position += len(piece)
    return text.startswith(first) and text[position:].endswith(last)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _with_strings(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
