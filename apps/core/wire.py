"""Reads JSON into msgspec structs, with errors that name the field and never quote a value."""

import json
import math
import re
from collections.abc import Callable
from datetime import datetime
from functools import cache
from itertools import chain, repeat
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from apps.core.errors import Invalid

T = TypeVar("T")

MAX_DEPTH = 200
MAX_CONTAINERS = 1_000_000
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_CONTAINERS = (dict, list)


def matching(pattern: str) -> Meta:
    # Python's `$` alone also matches before a final line break.
    return Meta(pattern=f"^(?:{pattern})$(?!\\n)")


def always(default: T) -> T:
    """Declares a default that is always encoded, even in a struct that omits its other defaults."""
    factory: Any = default.copy if isinstance(default, list | dict) else repeat(default).__next__
    return msgspec.field(default_factory=factory)


Short = Annotated[str, Meta(min_length=1, max_length=256)]
Id = Annotated[str, Meta(min_length=1, max_length=512)]
# Use this for text that is stored in a column, because PostgreSQL cannot store the NUL character.
Name = Annotated[str, Meta(min_length=1, max_length=256, pattern=r"^[^\x00]*$")]
Moment = Annotated[datetime, Meta(tz=True)]
Count = Annotated[int, Meta(ge=0)]


class Wire(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """The base of structs that clients send. It refuses unknown fields."""


def decode(data: bytes | msgspec.Raw, kind: type[T], root: str = "") -> T:
    check_containers(data, root)
    try:
        return _decoder(kind).decode(data)
    except msgspec.ValidationError as error:
        raise _invalid(error, root) from None
    except (msgspec.DecodeError, UnicodeError):
        raise _unreadable(bytes(data), root) from None
    except RecursionError:
        raise Invalid(root or "body", TOO_DEEP) from None


def convert(value: object, kind: type[T], root: str = "", *, strict: bool = True) -> T:
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise _invalid(error, root) from None


def converter(kind: Any, root: str, *, strict: bool = True) -> Callable[[object], Any]:
    """Returns `convert` for one type. Unless a type is a struct's field, msgspec works it out again each time."""
    box: Any = msgspec.defstruct("Box", [("value", kind)], array_like=True)

    def convert_one(value: object) -> Any:
        try:
            return msgspec.convert([value], box, strict=strict).value
        except msgspec.ValidationError:
            return convert(value, kind, root, strict=strict)

    return convert_one


def split_batch(body: bytes, member: str, most: int) -> list[msgspec.Raw]:
    """The items of `{member: [...]}`, undecoded, so that one bad item cannot refuse the others."""
    items: list[Any]
    try:
        slots = getattr(_batch_decoder(member, most).decode(body), member)
        items = [item for item in msgspec.structs.astuple(slots) if item is not None]
    except msgspec.ValidationError:
        items = []
    except (msgspec.DecodeError, UnicodeError):
        # msgspec refuses a whole body for one NaN or half a surrogate pair; `json` lets them through.
        loose = loose_json(body, "body")
        items = loose[member] if isinstance(loose, dict) and list(loose) == [member] else []
        fits = isinstance(items, list) and len(items) <= most
        items = [msgspec.Raw(json.dumps(item)) for item in items] if fits else []
    except RecursionError:
        raise Invalid("body", TOO_DEEP) from None
    if not items:
        raise Invalid("body", f"expected an object whose only member, `{member}`, lists 1 to {most} items")
    return items


@cache
def _batch_decoder(member: str, most: int) -> msgspec.json.Decoder[Any]:
    """Builds a decoder with one field for each allowed item, so that decoding stops at the first item too
    many.

    With a list, msgspec would check the length only after it had built the whole list.
    """
    slots = [(f"item{number}", msgspec.Raw, None) for number in range(most)]
    items = msgspec.defstruct("Items", slots, array_like=True, forbid_unknown_fields=True)
    return msgspec.json.Decoder(msgspec.defstruct("Batch", [(member, items)], forbid_unknown_fields=True))


def check_containers(data: bytes | msgspec.Raw, field: str) -> None:
    """Limits objects and arrays before parsing, because one takes 3 bytes to send and about 70 in memory."""
    if len(data) > MAX_CONTAINERS and _opening_brackets(bytes(data)) > MAX_CONTAINERS:
        raise Invalid(field, f"has more than {MAX_CONTAINERS:,} opening brackets")


def check_depth(value: Any, encoded: bytes, field: str) -> None:
    if not isinstance(value, _CONTAINERS):
        return
    if len(encoded) <= 2 * MAX_DEPTH or _opening_brackets(encoded) <= MAX_DEPTH:
        return
    containers = [value]
    for _ in range(MAX_DEPTH):
        members = chain.from_iterable(one.values() if isinstance(one, dict) else one for one in containers)
        if not (containers := [member for member in members if isinstance(member, _CONTAINERS)]):
            return
    raise Invalid(field, TOO_DEEP)


def _opening_brackets(data: bytes) -> int:
    # `count` compares the bytes one by one, and takes five times as long as `replace` does.
    return len(data) - len(data.replace(b"{", b"").replace(b"[", b""))


def check_moment(moment: datetime | None, field: str) -> None:
    # This range fits any real clock, and adding a time zone or a retention period to it cannot overflow.
    if moment and not 1970 <= moment.year < 9000:
        raise Invalid(field, "expected a year from 1970 to 8999")


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)

_LOCATED = re.compile(r"(?P<cause>.*) - at (?P<key>`key` in )?`\$(?P<path>[^`]*)`", re.DOTALL)
_NAMED_FIELD = re.compile(
    r"Object (?P<how>missing required|contains unknown) field `(?P<name>.*)`", re.DOTALL
)
_FIELD_NAME = re.compile(r"[A-Za-z_][A-Za-z_-]{0,63}\d{0,3}")


def _invalid(error: msgspec.ValidationError, root: str) -> Invalid:
    cause, path = str(error), root
    if located := _LOCATED.fullmatch(cause):
        cause = located["cause"] + (" as a key" if located["key"] else "")
        path += located["path"]
    if named := _NAMED_FIELD.fullmatch(cause):
        path += "." + safe_name(named["name"])
        cause = "required" if named["how"] == "missing required" else "unknown field"
    elif cause.startswith(("Invalid enum value", "Invalid value")):
        cause = "not one of the allowed values"
    cause = (
        cause.replace(r"'^[^\\x00]*$'", "").replace("matching regex ", "matching ").replace(r"(?!\\n)", "")
    )
    if cause.endswith("matching "):
        cause = "cannot contain a NUL character"
    return Invalid(path.lstrip(".") or "body", cause[0].lower() + cause[1:])


def safe_name(name: str) -> str:
    """Hides a key that does not look like a field name, because it may be someone's data."""
    return name if _FIELD_NAME.fullmatch(name) else "*"


def loose_json(data: bytes, root: str) -> Any:
    check_containers(data, root)
    try:
        return json.loads(data.decode("utf-8-sig"))
    except UnicodeError:
        raise Invalid(root, "not UTF-8 text") from None
    except json.JSONDecodeError as error:
        raise Invalid(root, f"not valid JSON at line {error.lineno}, column {error.colno}") from None
    except ValueError:
        raise Invalid(root, "a number has too many digits") from None
    except RecursionError:
        raise Invalid(root, TOO_DEEP) from None


_SURROGATE = re.compile("[\ud800-\udfff]")


def _unreadable(data: bytes, root: str) -> Invalid:
    """Names the field that msgspec could not read. Its own error gives only a byte offset."""
    path, cause = _first_fault(loose_json(data, root or "body"), MAX_DEPTH) or ("", "not valid JSON")
    return Invalid((root + path).lstrip(".")[:200] or "body", cause)


def _first_fault(value: Any, levels_left: int) -> tuple[str, str] | None:
    if isinstance(value, float) and not math.isfinite(value):
        return "", "not a finite number"
    if isinstance(value, str) and _SURROGATE.search(value):
        return "", "has half of a surrogate pair"
    if isinstance(value, dict | list) and levels_left:
        for place, item in value.items() if isinstance(value, dict) else enumerate(value):
            if fault := _first_fault(place, 0) or _first_fault(item, levels_left - 1):
                return (f".{safe_name(place)}" if isinstance(place, str) else f"[{place}]") + fault[0], fault[
                    1
                ]
    return None
