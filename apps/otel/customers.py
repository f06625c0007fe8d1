"""Reads who the customer is from a span."""

from typing import Any

from apps.conversations.handles import Handle, normalised
from apps.core import wire
from apps.otel.spans import Attributes
from apps.spaces.models import Source

MAX_HANDLES = 16
_HANDLE = "niadra.handle."
_TYPES = {"enduser.id": "app_user_id", "user.id": "app_user_id", "user.email": "email"}


class HandleReader:
    """Reads the handles of one request and remembers them, because most spans name the same customers."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._read: dict[tuple[str, str], Handle] = {}

    def handles(self, attributes: Attributes, own: Attributes, user_id: Any) -> tuple[Handle, ...]:
        """`own` has the `niadra.` attributes, and `user_id` is what the span's dialect found."""
        sent = [(name, attributes[name]) for name in _TYPES if name in attributes]
        sent += [(name, value) for name, value in own.items() if name.startswith(_HANDLE)]
        if user_id not in (None, ""):
            sent.append(("user.id", user_id))
        return (
            tuple({self._handle(name, str(value)): None for name, value in sent})[:MAX_HANDLES]
            if sent
            else ()
        )

    def _handle(self, attribute: str, value: str) -> Handle:
        if (attribute, value) not in self._read:
            kind = _TYPES.get(attribute) or attribute.removeprefix(_HANDLE)
            # These ids mean something only within the system that gave them.
            scoped = _TYPES.get(attribute) == "app_user_id" or kind in ("system_id", "wa_bsuid")
            sent = {"type": kind, "value": value, "scope": self._source.id_scope if scoped else None}
            name = attribute if attribute in _TYPES else "niadra.handle"
            self._read[attribute, value] = normalised(wire.convert(sent, Handle, name), name)
        return self._read[attribute, value]
