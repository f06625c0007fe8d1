"""Takes a handle out of text, JSON and classified structs, however it is spelled or encoded there."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from apps.conversations.handles import Handle
from apps.conversations.identity import spellings
from apps.core.classified import Rule, rewrite
from apps.core.json_values import map_json
from apps.core.text import ERASED
from apps.privacy.erasure import encodings
from apps.privacy.erasure.encodings import Edit
from apps.privacy.erasure.patterns import Pattern, pattern_of


class Spelling:
    """Every way in which one person's handle is written."""

    def __init__(self, handles: list[Handle], patterns: Iterable[Pattern]) -> None:
        self.handles, self.patterns = handles, list(patterns)
        self._base64_hints = {
            hint for one in self.patterns for piece in one.pieces for hint in encodings.base64_hints(piece)
        }
        # The `encodings.readings` of a row have one of these if the row has the handle. Few other rows do.
        self.hints = self._base64_hints | {
            encodings.flattened(msgspec.json.encode(form)) for one in self.patterns for form in one.forms
        }

    def may_be_in(self, data: bytes) -> bool:
        readings = encodings.readings(data)
        return any(hint in readings for hint in self.hints)

    def erase(self, value: Any) -> Any:
        """Returns a copy of a JSON value without the handle."""
        return map_json(value, self._erase_scalar, keys=True)

    def erase_from_values(self, value: Any) -> Any:
        """Like `erase`, but leaves the keys alone. Use it for JSON whose keys are the console's own."""
        return map_json(value, self._erase_scalar)

    def erase_from(self, struct: Any) -> bool:
        """Changes its text and references in place, and says whether they had the handle."""
        before = msgspec.json.encode(struct)
        rewrite(struct, Rule(lambda value, _name: self.erase(value), self.erase))
        return msgspec.json.encode(struct) != before

    def _erase_scalar(self, value: Any, _name: str) -> Any:
        if isinstance(value, str):
            return self._erase_text(value)
        # Spreadsheets and JavaScript turn a phone number into a float.
        is_whole = type(value) is int or (type(value) is float and value.is_integer())
        if is_whole and 10**6 <= value < 10**30 and self._erase_text(str(int(value))) == ERASED:
            return ERASED
        return value

    def _erase_text(self, text: str) -> str:
        if not self.may_be_in(msgspec.json.encode(text)):
            return text
        clean = encodings.apply_edits(text, encodings.edits_through_escapes(text, self._edits))
        if clean != text and text.lstrip().startswith(("{", "[")) and not _is_json(clean):
            # The handle was a number in JSON that a tool returned as a string, so its marker needs quotes.
            with suppress(ValueError, RecursionError):
                return json.dumps(self.erase(msgspec.json.decode(text)), ensure_ascii=False)
        return clean

    def _edits(self, text: str) -> Iterator[Edit]:
        yield from self._plain_edits(text)
        yield from encodings.edits_in_base64(text, self._base64_hints, self._overwritten)

    def _plain_edits(self, text: str) -> Iterator[Edit]:
        return (Edit(*span, ERASED) for pattern in self.patterns for span in pattern.spans(text))

    def _overwritten(self, text: str) -> str:
        """Returns a text of the same length, with an `x` for each character of the handle."""
        found = encodings.edits_through_escapes(text, self._plain_edits)
        places = {place for start, end, _marker in found for place in range(start, end)}
        return encodings.apply_edits(text, (Edit(place, place + 1, "x") for place in places))


def spelling_of(handle: Handle) -> Spelling | None:
    """Returns None for a handle that other people's data could match by chance, or that names no one person."""
    handles = spellings(handle)
    patterns = list(filter(None, map(pattern_of, handles)))
    return Spelling(handles, patterns) if patterns else None


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return False
    return True
