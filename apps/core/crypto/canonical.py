"""RFC 8785 JSON and the digests made from it. It gives the same bytes as `reference`, much faster."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any

import msgspec
from ahocorasick_rs import BytesAhoCorasick, MatchKind

from apps.core.crypto.reference import reference_canonical

_sorted_json = msgspec.json.Encoder(order="sorted").encode

# Which pattern was found, where it starts and where it ends.
_Hit = tuple[int, int, int]


def _finder(*patterns: bytes) -> Callable[[bytes], list[_Hit]]:
    return BytesAhoCorasick(patterns, MatchKind.LeftmostFirst).find_matches_as_indexes


# msgspec's sorted output is RFC 8785 except in the cases that the patterns below look for.
_KEY_PAST_BASIC_PLANE = re.compile(rb'[\xf0-\xf4](?:[^"\\\xf0-\xf4]|\\.)*+":')
_find_whole_floats = _finder(b".0,", b".0]", b".0}")
# To find unusual numbers quickly, we search a copy of the JSON in which every digit is 0, and every sign,
# bracket and colon is a comma.
_SHAPES = bytes.maketrans(b"123456789:[]}-", b"000000000,,,,,")
_find_long_integers = _finder(b"," + b"0" * 16)
_find_exponents = _finder(b"e,0,", b"e00,", b"e000,")


def canonical(value: Any) -> bytes:
    """Returns the RFC 8785 form. It raises OverflowError for an integer that is too large for a double."""
    data = _sorted_json(value)
    if isinstance(value, int | float) or _keys_may_sort_differently(data):
        return reference_canonical(value)
    return _without_empty_fractions(_with_extreme_numbers_rewritten(data))


def digest(value: Any) -> str:
    return digest_of(canonical(value))


def digest_of(canonical_form: bytes) -> str:
    return "sha256:" + hashlib.sha256(canonical_form).hexdigest()


def raw_digest(value: Any) -> bytes:
    return hashlib.sha256(canonical(value)).digest()


def _keys_may_sort_differently(data: bytes) -> bool:
    """UTF-16 order and code point order differ only between U+E000..U+FFFF and the higher planes."""
    return (0xEE in data or 0xEF in data) and _KEY_PAST_BASIC_PLANE.search(data) is not None


def _with_extreme_numbers_rewritten(data: bytes) -> bytes:
    shape = data.translate(_SHAPES)
    if not (hits := _find_long_integers(shape) + _find_exponents(shape)):
        return data
    pieces: list[bytes] = []
    copied = 0
    for _, hit_start, hit_end in _outside_strings(data, sorted(hits, key=lambda hit: hit[1])):
        # This `e` ends `true` or `false`, and is not an exponent.
        if data[hit_start : hit_start + 2] in (b"e,", b"e]", b"e}"):
            continue
        start, end = shape.rfind(b",", 0, hit_start + 1) + 1, shape.find(b",", hit_end - 1)
        pieces += data[copied:start], _as_double(data[start:end])
        copied = end
    return b"".join([*pieces, data[copied:]])


def _as_double(number: bytes) -> bytes:
    # Times in nanoseconds are this long. Below 10^21 a double is written as its shortest digits, then zeros.
    if number.isdigit() and len(number) <= 20:
        return b"%d" % int(Decimal(repr(float(number))))
    return reference_canonical(msgspec.json.decode(number))


def _without_empty_fractions(data: bytes) -> bytes:
    if not (hits := _find_whole_floats(data)):
        return data
    pieces, copied = [], 0
    for _, point, _ in _outside_strings(data, hits):
        piece = data[copied:point]
        pieces.append(piece[:-2] + b"0" if piece[-2:] == b"-0" else piece)
        copied = point + 2
    return b"".join([*pieces, data[copied:]])


def _outside_strings(data: bytes, hits: Iterable[_Hit]) -> Iterator[_Hit]:
    """Yields the hits that are outside JSON strings, which are those with an even number of quotes before
    them.
    """
    if ord("\\") in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    quotes = counted = 0
    for hit in hits:
        quotes += data.count(b'"', counted, counted := hit[1])
        if quotes % 2 == 0:
            yield hit
