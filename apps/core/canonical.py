"""RFC 8785 JSON and the digests made from it. No Django: offline verifiers import this."""

import hashlib
import re
from typing import Any

import msgspec
import rfc8785

_EXACT_INTEGERS = 2**53 - 1
_sorted_json = msgspec.json.Encoder(order="sorted").encode

# msgspec's sorted output is RFC 8785 except in the three cases that the patterns below look for.
_SHAPES = bytes.maketrans(b"123456789:[]}-", b"000000000,,,,,")
_WHOLE_FLOAT = re.compile(rb"\.0(?:[,\]}]|\Z)")
_EXPONENT = re.compile(rb"e,?0{1,3}(?:,|\Z)")
_LONG_INTEGER = b"0" * 16
_KEY_PAST_BASIC_PLANE = re.compile(rb'[\xf0-\xf4](?:[^"\\\xf0-\xf4]|\\.)*+":')


def canonical(value: Any) -> bytes:
    """Raises OverflowError for an integer that no double can hold."""
    data = _sorted_json(value)
    shape = data.translate(_SHAPES)
    if b"," + _LONG_INTEGER in shape or shape.startswith(_LONG_INTEGER) or _keys_may_sort_differently(data):
        return reference_canonical(value)
    if _WHOLE_FLOAT.search(data) or _EXPONENT.search(shape):
        return msgspec.json.encode(_with_canonical_floats(data))
    return data


def reference_canonical(value: Any) -> bytes:
    return rfc8785.dumps(_with_doubles(value))


def digest(value: Any) -> str:
    return digest_of(canonical(value))


def digest_of(canonical_form: bytes) -> str:
    return "sha256:" + hashlib.sha256(canonical_form).hexdigest()


def raw_digest(value: Any) -> bytes:
    return hashlib.sha256(canonical(value)).digest()


def _keys_may_sort_differently(data: bytes) -> bool:
    """UTF-16 order and code point order differ only between U+E000..U+FFFF and the higher planes."""
    return (b"\xee" in data or b"\xef" in data) and _KEY_PAST_BASIC_PLANE.search(data) is not None


def _canonical_float(text: str) -> msgspec.Raw:
    if "e" in text or text == "-0.0":
        return msgspec.Raw(rfc8785.dumps(float(text)))
    return msgspec.Raw(text.removesuffix(".0"))


_with_canonical_floats = msgspec.json.Decoder(float_hook=_canonical_float).decode


def _with_doubles(value: Any) -> Any:
    """Senders hash a huge integer as the double that JSON makes of it; `rfc8785` would raise."""
    if isinstance(value, dict):
        return {key: _with_doubles(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_doubles(item) for item in value]
    if isinstance(value, int) and abs(value) > _EXACT_INTEGERS:
        return float(value)
    return value
