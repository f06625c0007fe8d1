"""Gets an erased handle back from its keyed hash, when a backup has it only in other people's text."""

import re
from collections.abc import Collection, Iterator
from itertools import chain
from uuid import UUID

import phonenumbers

from apps.conversations.handles import Handle, handle_key
from apps.conversations.identity import spellings
from apps.core.escapes import decodings
from apps.privacy.detection import EMAIL
from apps.search.tables import MESSAGES, TURNS
from apps.spaces.models import Space

_PHONE = re.compile(r"(?<![0-9A-Za-z])[0-9](?:[ ().-]{0,2}[0-9]){6,16}(?![0-9])")
_NOT_A_DIGIT = re.compile(r"[^0-9]")


def recognise(space: Space, keys: Collection[UUID]) -> dict[UUID, Handle]:
    """The e-mails and phones in the space that have these keys. With no keys, it reads nothing."""
    found: dict[UUID, Handle] = {}
    if not keys:
        return found
    country_code = phonenumbers.country_code_for_region(space.phone_region) if space.phone_region else ""
    for stored in chain(MESSAGES.texts(space), TURNS.texts(space)):
        readings = [stored.decode(), *decodings(stored.decode())]
        written = {handle for text in readings for handle in _handles_in(text, str(country_code))}
        for handle in chain.from_iterable(map(spellings, written)):
            if (key := handle_key(space, handle)) in keys:
                found[key] = handle
        if len(found) == len(keys):
            break
    return found


def _handles_in(text: str, country_code: str) -> Iterator[Handle]:
    if "@" in text:
        for address in EMAIL.findall(text):
            # The pattern takes in Markdown's underscores, and a next sentence that lacks its space.
            yield from (
                Handle("email", one.lower().lstrip("_")) for one in (address, address.rpartition(".")[0])
            )
    for written in _PHONE.findall(text):
        digits = _NOT_A_DIGIT.sub("", written).lstrip("0")
        yield from (Handle("phone_e164", f"+{start}{digits}") for start in ("", country_code))
