"""What an agent declares through the `niadra.` attributes: the pins of its build, and the lists it showed."""

import re
from typing import Any

from apps.core import wire
from apps.core.classified.masking import mask_struct
from apps.core.errors import Invalid
from apps.otel.spans import Attributes, Span, moment
from apps.otel.values import as_json, label
from apps.turns.records.record import Pins
from apps.turns.records.statements import Presented

EXPOSURE = "niadra.exposure"

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_EXPOSURE_MEMBERS = {
    "id": "exposure_id",
    "list": "list_id",
    "page": "page",
    "offset": "offset",
    "visible_k": "visible_k",
}


def read_pins(attributes: Attributes) -> Pins | None:
    pins: dict[str, Any] = {}
    for key, value in attributes.items():
        if not key.startswith(("niadra.build.", "niadra.pack.hash")):
            continue
        text = label(value, 128) or ""
        pin, _dot, name = key.removeprefix("niadra.build.").partition(".")
        if key == "niadra.pack.hash":
            pins["niadra"] = {"pack_hash": text}
        elif pin == "prompt" and name:
            pins.setdefault("prompts", {})[name] = text
        elif pin == "tool_schema" and name and _DIGEST.fullmatch(text):
            pins.setdefault("tool_schemas", {})[name] = text
        elif not name and (
            pin in ("model", "assembler") or (pin == "corpus_digest" and _DIGEST.fullmatch(text))
        ):
            pins[pin] = text
    if not pins:
        return None
    declared = wire.convert(pins, Pins, "niadra.build")
    # The names of prompts and tools are the sender's text too.
    mask_struct(declared, {})
    return declared


def read_exposures(span: Span) -> list[Presented]:
    sent = [(event.time, event.attributes) for event in span.events if event.name == EXPOSURE]
    if span.name == EXPOSURE:
        sent.append((span.start, span.attributes))
    return [
        _exposure(attributes, time or span.start)
        for time, attributes in sent
        if f"{EXPOSURE}.id" in attributes
    ]


def _exposure(attributes: Attributes, time: int) -> Presented:
    members = {
        member: attributes[name]
        for suffix, member in _EXPOSURE_MEMBERS.items()
        if (name := f"{EXPOSURE}.{suffix}") in attributes
    }
    members |= {
        "items": as_json(attributes.get(f"{EXPOSURE}.items")),
        "method": "otel",
        "delivered_at": moment(time),
    }
    shown = wire.convert(members, Presented, EXPOSURE, strict=False)
    if not mask_struct(shown, {}):
        raise Invalid(EXPOSURE, "could not be masked")
    return shown
