"""Reads a record that breaks the schema by leaving out the parts that break it.

The SDK never sends a refused record again, and the turns that break a limit tend to be the ones that went wrong.
"""

import math
import re
from collections import Counter
from datetime import datetime
from functools import cache
from itertools import islice
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import msgspec
from msgspec import UNSET, Meta, Struct

from apps.core import wire
from apps.core.errors import Invalid
from apps.core.wire import Id
from apps.spaces.documents import ContentMode
from apps.turns.records.omissions import note_omission
from apps.turns.records.record import OmissionReason, Sha256, Spec, TurnId, TurnRecord

_HALF_A_PAIR = re.compile("[\ud800-\udfff]")
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}"


class _Digest(Struct):
    sha256: Sha256


class _Identity(Struct):
    """What cannot be repaired: which turn this is, whose it is, and what it says that it keeps."""

    turn_id: TurnId
    content_mode: ContentMode
    spec: Spec = "turn-record.v0"
    conversation_id: Id | None = None
    task_id: Id | None = None
    blobs: dict[Any, _Digest] | None = None


def read_sent_record(raw: msgspec.Raw, source_name: str, now: datetime) -> TurnRecord:
    """Raises `Invalid` only for what `_Identity` lists, or for text that is not JSON."""
    try:
        record = wire.decode(raw, TurnRecord)
    except Invalid:
        sent = wire.loose_json(bytes(raw), "body")
    else:
        record.omissions, record.sent_started_at = [], None
        return record

    # A call whose status cannot be read must not count as a success.
    fitter = _Fitter({"agent": {"name": source_name}, "started_at": now, "calls.status": "error"})
    try:
        wire.convert(sent, _Identity)
        record = fitter.fit(fitter.as_strict_json(sent), TurnRecord, "")
    except UnicodeError:
        raise Invalid("body", "an id has half of a surrogate pair") from None
    except RecursionError:
        raise Invalid("body", wire.TOO_DEEP) from None
    record.omissions, record.sent_started_at = [], None
    for (field, reason), count in fitter.left_out.items():
        name = fitter.unknown_names.get(field) if reason == "unknown_field" else None
        note_omission(record, field, reason, count, name=name)
    return record


class _Shape(NamedTuple):
    """One alternative of an annotation."""

    kind: Any
    most: int | None


class _Fitter:
    def __init__(self, stand_ins: dict[str, Any]) -> None:
        # By path: what takes the place of a member that cannot be left out.
        self._stand_ins = stand_ins
        self.left_out: Counter[tuple[str, OmissionReason]] = Counter()
        self.unknown_names: dict[str, str] = {}

    def as_strict_json(self, sent: dict[str, Any]) -> dict[str, Any]:
        """Python writes NaN into JSON, and JavaScript half of an emoji. Neither can be stored."""
        blobs = sent.get("blobs") or {}
        for key, blob in blobs.items():
            # Repaired content would no longer be what its digest stands for.
            if _repaired(content := blob.get("content")) != content and sent["content_mode"] == "stored":
                blobs[key] = {"sha256": blob["sha256"]}
                self.left_out["blobs.content", "invalid"] += 1
        strict = {}
        for name, member in sent.items():
            strict[_repaired(name)] = repaired = _repaired(member)
            if repaired != member and name in _members(TurnRecord):
                if name in _members(_Identity) and name != "blobs":
                    raise Invalid(name, "has half of a surrogate pair")
                self.left_out[name, "invalid"] += 1
        return strict

    def fit(self, value: Any, annotation: Any, path: str) -> Any:
        """As much of `value` as satisfies the annotation, or UNSET if none does."""
        if (whole := _converted(value, annotation)) is not UNSET:
            return whole
        for kind, most in _shapes(annotation):
            if isinstance(value, dict) and _is_struct_for(value, kind):
                return self._struct(value, kind, path)
            if type(value) is (get_origin(kind) or kind) and most:
                return self._shortened(value, annotation, kind, most, path)
        self.left_out[path, "invalid"] += 1
        return UNSET

    def _shortened(self, value: Any, annotation: Any, kind: Any, most: int, path: str) -> Any:
        if isinstance(value, str):
            text = _converted(value[:most].replace("\0", _REPLACEMENT), annotation)
            self.left_out[path, "too_long" if text and len(value) > most else "invalid"] += 1
            return text
        if len(value) > most:
            self.left_out[path, "too_many"] += len(value) - most
        if isinstance(value, list):
            items = (self.fit(item, get_args(kind)[0], path) for item in value[:most])
            return _converted([item for item in items if item is not UNSET], annotation)
        key_type, item_type = get_args(kind)
        pairs = (
            (self.fit(key, key_type, path), self.fit(item, item_type, path))
            for key, item in islice(value.items(), most)
        )
        return {key: item for key, item in pairs if key is not UNSET and item is not UNSET}

    def _struct(self, sent: dict[str, Any], kind: type[Struct], path: str) -> Any:
        members, fitted = _members(kind), {}
        if unknown := [
            name for name in sent if name not in members and name != kind.__struct_config__.tag_field
        ]:
            self.left_out[path or "record", "unknown_field"] += len(unknown)
            self.unknown_names.setdefault(path or "record", wire.safe_name(unknown[0]))
        for name, member in members.items():
            if name not in sent and not member.required:
                continue
            place = f"{path}.{name}".lstrip(".")
            value = self.fit(sent.get(name), member.type, place)
            if value is UNSET and place in self._stand_ins:
                value = _converted(self._stand_ins[place], member.type)
            if value is not UNSET:
                fitted[member.name] = value
            elif member.required:
                self.left_out[path, "invalid"] += 1
                return UNSET
        return kind(**fitted)


def _converted(value: Any, annotation: Any) -> Any:
    try:
        return msgspec.convert(value, annotation)
    except msgspec.ValidationError:
        return UNSET


def _repaired(value: Any) -> Any:
    if isinstance(value, dict):
        return {_repaired(key): _repaired(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_repaired(item) for item in value]
    if isinstance(value, str):
        return _HALF_A_PAIR.sub(_REPLACEMENT, value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


@cache
def _members(kind: type[Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {member.encode_name: member for member in msgspec.structs.fields(kind)}


def _shapes(annotation: Any, most: int | None = None) -> list[_Shape]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        limits = (meta.max_length for meta in arguments[1:] if isinstance(meta, Meta))
        return _shapes(arguments[0], next(filter(None, limits), most))
    if origin in (Union, UnionType):
        return [shape for alternative in arguments for shape in _shapes(alternative, most)]
    return [_Shape(annotation, most)]


def _is_struct_for(value: dict[str, Any], kind: Any) -> bool:
    config = getattr(kind, "__struct_config__", None)
    return config is not None and (not config.tag_field or value.get(config.tag_field) == config.tag)
