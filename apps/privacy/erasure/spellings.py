"""The ways that a handle is written in running text, and taking it out of turns and messages."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec

from apps.conversations.handles import Handle
from apps.conversations.items import Event, Handoff, StoredItem
from apps.privacy.digests import stand_for
from apps.turns.frames import Frame

ERASED = "[erased]"

_PHONE_DIGITS = 10
_SEPARATORS = " ().-"
_SHORTEST_ID = 6
_PLAIN_RUN = re.compile(r"[a-z0-9@_+]+")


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
                for call, _old_hash in stand_for(frame, key, clean):
                    frame.original_args_hashes.pop(call.call_id, None)
        for observation in (observation for call in frame.record.calls for observation in call.observations):
            clean = {name: self.erase(value) for name, value in observation.fields.items()}
            had_it, observation.fields = had_it or clean != observation.fields, clean
        return had_it

    def erase_from_item(self, item: StoredItem) -> bool:
        """Changes it in place, and says whether it had it."""
        before = msgspec.json.encode(item)
        places: list[tuple[Any, str, int]] = [(item, "reason", 256)] if isinstance(item, Handoff) else []
        if isinstance(item, Event):
            item.fields = self.erase(item.fields)
            places += [(item.content, "text", 200_000), (item.content, "transcript", 200_000)]
            places += [(item.action, "result", 200_000), (item.voice, "ani", 256), (item.voice, "dnis", 256)]
        for owner, name, longest in places:
            if text := getattr(owner, name, None):
                # The marker can be longer than what it replaces, and the stored item must still read back.
                setattr(owner, name, self.erase(text)[:longest])
        return msgspec.json.encode(item) != before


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
    hint = max(_PLAIN_RUN.findall(flattened(value.encode()).decode()), key=len, default="")
    return Spelling(re.compile(pattern, re.IGNORECASE if handle.type == "email" else 0), hint.encode())
