"""Compares builds by their pins."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from django.utils.translation import gettext as _
from msgspec import Meta

from apps.core.errors import Invalid
from apps.spaces.documents import PINS, Pin

Mode = Literal["hermetic_turn", "hermetic_conversation", "era_memory"]
Varied = Annotated[list[Pin], Meta(max_length=len(PINS))]
ChangeKind = Literal["prompt", "model", "code", "data", "compiler", "config"]
# As JSON, with the unset ones left out.
PinValues = Mapping[str, Any]


class PinChange(NamedTuple):
    pin: str
    kind: ChangeKind
    name: str | None
    before: str | None
    after: str | None


def check_pins(
    recorded: PinValues, running: PinValues, required: Collection[str], vary: Collection[str]
) -> None:
    compared = [
        pin for pin in PINS if pin not in vary and (pin in required or (pin in recorded and pin in running))
    ]
    if differing := [pin for pin in compared if recorded.get(pin) != running.get(pin)]:
        raise Invalid(
            "build.pins",
            _("not the recorded %(pins)s. Name a pin in `vary` to change it on purpose")
            % {"pins": ", ".join(differing)},
            code="pin_mismatch",
            pins=[
                {"name": pin, "recorded": recorded.get(pin), "running": running.get(pin)} for pin in differing
            ],
        )


def pin_changes(before: PinValues, after: PinValues) -> list[PinChange]:
    return [change for change in _side_by_side(before, after) if change.before != change.after]


def _side_by_side(before: PinValues, after: PinValues) -> Iterator[PinChange]:
    def each_of(pin: str, kind: ChangeKind) -> Iterator[PinChange]:
        old, new = before.get(pin, {}), after.get(pin, {})
        for name in sorted(old.keys() | new.keys()):
            yield PinChange(pin, kind, name, old.get(name), new.get(name))

    def whole(pin: str, kind: ChangeKind, name: str | None = None) -> PinChange:
        return PinChange(pin, kind, name, before.get(pin), after.get(pin))

    yield from each_of("prompts", "prompt")
    yield whole("model", "model")
    yield whole("assembler", "code", "assembler")
    yield from each_of("tool_schemas", "code")
    yield whole("corpus_digest", "data")
    was, now = (side.get("niadra", {}).get("compiler") for side in (before, after))
    yield PinChange("niadra", "compiler", None, was, now)
