"""The ways that a handle is written in running text, and taking it out of turns and messages."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from apps.conversations.handles import Handle
from apps.conversations.items import Event, Handoff, StoredItem
from apps.privacy.digests import replace_digests
from apps.turns.records.frames import Frame
from apps.turns.records.record import Observation, TurnRecord
from apps.turns.records.statements import Evidence, Presented

ERASED = "[erased]"

_PHONE_DIGITS = 10
_SEPARATORS = " ().-"
_SHORTEST_ID = 6
_NUMBER = re.compile(rb"[0-9]{7,}")
_PLAIN_RUN = re.compile(r"[a-z0-9@_+]+")

# A struct, one of its members (which it may lack), and the longest text that the member takes.
Place = tuple[Any, str, int | None]


@dataclass(frozen=True)
class Spelling:
    pattern: re.Pattern[str]
    # Part of every match, once `flattened`: a quick way to pass over nearly every row.
    hint: bytes

    def erase(self, value: Any) -> Any:
        """A copy of a JSON value without the handle."""
        if isinstance(value, dict):
            return {self.erase(key): self.erase(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.erase(item) for item in value]
        if isinstance(value, str):
            return self.pattern.sub(ERASED, value)
        return ERASED if type(value) is int and self.pattern.fullmatch(str(value)) else value

    def erase_from_turn(self, frame: Frame, contents: dict[str, Any]) -> bool:
        """Changes both in place, and says whether they had it."""
        had_it = False
        for key, raw in contents.items():
            value = msgspec.json.decode(raw)
            if (clean := self.erase(value)) != value:
                had_it, contents[key] = True, clean
                for call, _old_hash in replace_digests(frame, key, clean):
                    frame.original_args_hashes.pop(call.call_id, None)
        return self._erase_at(_places_in_record(frame.record)) or had_it

    def erase_from_item(self, item: StoredItem) -> bool:
        """Changes it in place, and says whether it had it."""
        return self._erase_at(_places_in_item(item))

    def _erase_at(self, places: Iterable[Place]) -> bool:
        had_it = False
        for owner, name, longest in places:
            value: Any = getattr(owner, name, None)
            clean: Any
            if name == "ref" and value and not isinstance(owner, Evidence):
                # Its type and namespace have a fixed form, and name nobody.
                kind, namespace, own_id = value.split(":", 2)
                clean = f"{kind}:{namespace}:{self._within(own_id, longest)}"
            elif isinstance(owner, Observation):
                clean = {self._within(key, 256): self.erase(item) for key, item in value.items()}
            else:
                clean = self._within(value, longest)
            if clean != value:
                had_it = True
                setattr(owner, name, clean)
        return had_it

    def _within(self, value: Any, longest: int | None) -> Any:
        """The marker can be longer than what it replaces, and what is stored must still read back."""
        if isinstance(value, dict) and longest:
            return {name: self._within(item, longest) for name, item in value.items()}
        if isinstance(value, list) and longest:
            return [self._within(item, longest) for item in value]
        clean = self.erase(value)
        return clean[:longest] if isinstance(clean, str) else clean


def _places_in_record(record: TurnRecord) -> Iterator[Place]:
    """Where a frame carries values, whatever its content mode."""
    for call in record.calls:
        yield call, "effect_key", 512
        for observation in call.observations:
            yield from ((observation, "ref", 512), (observation, "fields", None))
    yield from ((effect, "key", 512) for effect in record.effects)
    yield from ((claim.evidence, "ref", 512) for claim in record.claims)
    for item in record.interactions:
        yield from ((item, "ref", 512), (item, "value", 256), (item, "values", 256), (item, "condition", 500))
        for shown in item.items if isinstance(item, Presented) else ():
            yield from ((shown, "ref", 512), (shown, "shown", 256))


def _places_in_item(item: StoredItem) -> Iterator[Place]:
    if isinstance(item, Handoff):
        yield item, "reason", 256
    elif isinstance(item, Event):
        yield from ((item, "fields", None), (item, "object_refs", 512))
        yield from ((named, "id", 512) for named in item.object_refs)
        yield from ((item.content, "text", 200_000), (item.content, "transcript", 200_000))
        yield from ((item.action, "result", 200_000), (item.voice, "ani", 256), (item.voice, "dnis", 256))


def flattened(data: bytes) -> bytes:
    return data.translate(None, _SEPARATORS.encode()).lower()


def spelling_of(handle: Handle) -> Spelling | None:
    """None for a handle that other people's data could match by chance, or that names no one person."""
    value = handle.value
    if handle.type == "phone_e164":
        digits, gap = value.removeprefix("+"), f"[{re.escape(_SEPARATORS)}]{{0,2}}"
        endings = [digits[start:] for start in range(max(len(digits) - _PHONE_DIGITS, 0) + 1)]
        written = "|".join(gap.join(ending) for ending in endings)
        return Spelling(
            re.compile(rf"(?<![0-9])(?:\+|0{{1,2}}|\()?(?:{written})(?![0-9])"), endings[-1].encode()
        )
    if handle.type == "email_domain" or len(value) < (_PHONE_DIGITS if value.isdigit() else _SHORTEST_ID):
        return None
    pattern = rf"(?<![\w-])(?<!\w[.+]){re.escape(value)}(?![\w-]|\.\w)"
    return Spelling(re.compile(pattern, re.IGNORECASE if handle.type == "email" else 0), _longest_run(value))


def hints_in(replaced: str) -> set[bytes]:
    """The hint of each handle that this phone, e-mail or document number could spell."""
    numbers = _NUMBER.findall(flattened(replaced.encode()))
    return {_longest_run(replaced), *(number[-_PHONE_DIGITS:] for number in numbers)}


def _longest_run(text: str) -> bytes:
    return max(_PLAIN_RUN.findall(flattened(text.encode()).decode()), key=len, default="").encode()
