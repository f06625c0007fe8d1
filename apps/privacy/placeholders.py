"""Puts placeholders such as `[person_1]` where a turn's arguments had personal data."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from apps.core.json_values import map_json
from apps.privacy.detection import Finding, NameFinder, validated

SHORTEST = 3
# Of text for the model in one turn. More would keep every later turn waiting.
MOST_CHARACTERS = 100_000

_MARKER = re.compile(
    r"\[withheld:[^\]]{1,40}\]|\[(?P<kind>person|email|phone|cpf|cnpj)_(?P<number>[0-9]{1,6})\]"
)
_NUMBER_FIELD = re.compile(r"cpf|cnpj|phone|fone|celular|mobile|whatsapp|msisdn", re.IGNORECASE)


class TooMuchText(Exception):
    pass


def with_placeholders(
    values: dict[str, Any], find_names: NameFinder, phone_region: str, identifiers: set[str] | None = None
) -> dict[str, Any]:
    """A copy in which the same text has the same placeholder throughout. Keys never change.

    It adds to `identifiers` what it replaced, apart from names.
    """
    texts: dict[str, None] = {}
    _map_texts(values, texts.setdefault)
    worded = [text for text in texts if any(map(str.isalpha, text))]
    if sum(map(len, worded)) > MOST_CHARACTERS:
        raise TooMuchText
    names = dict(zip(worded, find_names(worded), strict=True))
    numbers = _Numbers(texts)
    replaced = {
        text: _replace(text, [*validated(text, phone_region), *names.get(text, [])], numbers)
        for text in texts
    }
    if identifiers is not None:
        identifiers |= numbers.identifiers
    return _map_texts(values, replaced.get)


def _map_texts(values: Any, change: Callable[[str], str | None]) -> Any:
    def changed(value: Any, name: str) -> Any:
        # Any order number could pass a checksum, so a number counts only where its field says what it is.
        is_text = isinstance(value, str) or (type(value) is int and _NUMBER_FIELD.search(name))
        if is_text and len(text := str(value)) >= SHORTEST and (new := change(text)) and new != text:
            return new
        return value

    return map_json(values, changed)


class _Numbers:
    """Counts each kind up from the placeholders that an earlier pass left."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.identifiers: set[str] = set()
        self._last: dict[str, int] = defaultdict(int)
        self._given: dict[tuple[str, str], int] = {}
        for marker in (marker for text in texts for marker in _MARKER.finditer(text) if marker["kind"]):
            self._last[marker["kind"]] = max(self._last[marker["kind"]], int(marker["number"]))

    def placeholder(self, kind: str, text: str) -> str:
        if kind != "person":
            self.identifiers.add(text)
        same = (kind, text.casefold() if kind in ("person", "email") else re.sub(r"\W", "", text))
        if same not in self._given:
            self._last[kind] += 1
            self._given[same] = self._last[kind]
        return f"[{kind}_{self._given[same]}]"


def _replace(text: str, findings: list[Finding], numbers: _Numbers) -> str:
    """Where two overlap, the earlier in `findings` wins, and a marker wins over both."""
    taken = bytearray(len(text))
    for marker in _MARKER.finditer(text):
        taken[marker.start() : marker.end()] = b"\1" * len(marker[0])
    kept = []
    for finding in findings:
        if not any(taken[finding.start : finding.end]):
            taken[finding.start : finding.end] = b"\1" * (finding.end - finding.start)
            kept.append(finding)
    parts, position = [], 0
    for start, end, kind in sorted(kept):
        parts += [text[position:start], numbers.placeholder(kind, text[start:end])]
        position = end
    return "".join(parts) + text[position:]
