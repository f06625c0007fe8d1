"""Cuts text into the terms that the index lists, and hashes them.

A loop over the words would cost more than intake does, so the texts of many rows are joined and handled as arrays.
"""

import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pybase64
from numpy.typing import NDArray

from apps.core.crypto.vault import Vault
from apps.core.escapes import decodings
from apps.search.folding import folds_of
from apps.search.readings import readings

Array = NDArray[Any]

HASH_BITS = 27
SHORTEST_WORD, NUMBER_DIGITS, LONGEST_GAP = 3, 8, 3
# What people put between the digits of a phone or document number.
GAPS = b" \t\r\n()./_+-"
WORD = re.compile(rb"[a-z\x80-\xff]+|[0-9]+")

# Every text has this on each side, so that no term joins two texts and any eight bytes can be read at once.
_MARGIN = bytes(8)
# These are the fewest characters of base64 that can hold a handle, and the bytes that they decode to.
_SHORTEST_BASE64, SHORTEST_DECODED = 8, 6


class Kind(IntEnum):
    # A run of letters, or one of digits. `PED-1042` and `ped1042` both have the words `ped` and `1042`.
    WORD = 1
    # The last digits of a long number, however it is punctuated.
    NUMBER = 2
    # The last bytes of a word that was found in base64, where its beginning may run into other bytes.
    ENDING = 3


class Term(NamedTuple):
    kind: Kind
    text: bytes


def words_of(folded: bytes) -> list[Term]:
    """The words that the index lists, longest first, since those tend to be the rarest."""
    words = sorted(dict.fromkeys(WORD.findall(folded)), key=len, reverse=True)
    return [Term(Kind.WORD, word) for word in words if len(word) >= SHORTEST_WORD]


def number_of(all_digits: bytes) -> Term:
    return Term(Kind.NUMBER, all_digits[-NUMBER_DIGITS:])


def ending_of(word: Term) -> Term:
    return Term(Kind.ENDING, word.text[-SHORTEST_WORD:])


def hash_of(vault: Vault, term: Term) -> int:
    ends = np.array([len(_MARGIN) + len(term.text)])
    return int(_hashes(vault, term.kind, _MARGIN + term.text + _MARGIN, ends - len(term.text), ends)[0])


def terms_in(vault: Vault, rows: Sequence[bytes]) -> Iterator[tuple[Array, Array]]:
    """Takes the stored JSON of some rows. Yields the hashes of their terms, and the position of each one's row."""
    texts = [(row, text) for row, stored in enumerate(rows) for text in readings(stored)]
    plain, decoded = _folded(texts), _folded(list(_in_base64(texts)))
    for joined in plain, decoded:
        starts, ends = _words(joined.text)
        owners = joined.owners_at(starts)
        yield _hashes(vault, Kind.WORD, joined.text, starts, ends), owners
        if joined is decoded:
            yield _hashes(vault, Kind.ENDING, joined.text, ends - SHORTEST_WORD, ends), owners
        yield _numbers(vault, joined)


class _Joined:
    """The texts of several rows, as one."""

    def __init__(self, texts: Sequence[tuple[int, bytes]]) -> None:
        self.text = _MARGIN.join([b"", *(text for _row, text in texts), _MARGIN])
        self._owners = np.array([row for row, _text in texts], np.uint64)
        self._ends = np.cumsum([len(_MARGIN) + len(text) for _row, text in texts], dtype=np.int64)

    def owners_at(self, positions: Array) -> Array:
        """The row that each of these ascending positions is in."""
        return np.repeat(self._owners, np.diff(np.searchsorted(positions, self._ends, "right"), prepend=0))


def _folded(texts: Sequence[tuple[int, bytes]]) -> _Joined:
    return _Joined([(row, folded) for row, text in texts for folded in folds_of(text)])


_IS_GAP = np.array([byte in GAPS for byte in range(256)])
_NOT_DIGITS = bytes(set(range(256)) - set(b"0123456789"))
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def _within(text: Array, *ranges: bytes) -> Array:
    """Which bytes are in any of these ranges, each given by its first and last. This is quicker than a table."""
    first, *others = (text - np.uint8(one[0]) <= one[-1] - one[0] for one in ranges)
    for other in others:
        first |= other
    return first


def _runs(members: Array, shortest: int) -> tuple[Array, Array]:
    """Where each run of at least so many true values starts and ends. The first and last values are false."""
    covered = 1
    while covered < shortest:
        step = min(covered, shortest - covered)
        members, covered = members[:-step] & members[step:], covered + step
    edges = np.flatnonzero(members[1:] != members[:-1])
    return edges[::2] + 1, edges[1::2] + shortest


def _words(folded: bytes) -> tuple[Array, Array]:
    text = np.frombuffer(folded, np.uint8)
    letter, digit = _within(text, b"az", b"\x80\xff"), _within(text, b"09")
    starts, ends = _runs((letter[1:] & letter[:-1]) | (digit[1:] & digit[:-1]), SHORTEST_WORD - 1)
    return starts, ends + 1


def _numbers(vault: Vault, joined: _Joined) -> tuple[Array, Array]:
    """A number may end wherever a group of digits does, so each such place with enough digits before it counts."""
    text = np.frombuffer(joined.text, np.uint8)
    starts, ends = _runs(_within(text, b"09"), 1)
    gap_starts, gap_ends = ends[:-1], starts[1:]
    goes_on = np.zeros(len(starts), bool)
    goes_on[1:] = gap_ends - gap_starts <= LONGEST_GAP
    for place in gap_starts, (gap_starts + gap_ends) // 2, gap_ends - 1:
        goes_on[1:] &= _IS_GAP[text[place]]
    digits_so_far = np.cumsum(ends - starts)
    before_number = np.maximum.accumulate(np.where(goes_on, 0, digits_so_far - (ends - starts)))
    long = digits_so_far - before_number >= NUMBER_DIGITS
    only_digits, last = joined.text.translate(None, _NOT_DIGITS) + _MARGIN, digits_so_far[long]
    return _hashes(vault, Kind.NUMBER, only_digits, last - NUMBER_DIGITS, last), joined.owners_at(
        starts[long]
    )


def _in_base64(texts: Sequence[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Decodes whatever could be base64, from each of the four places where it could begin. Yields what is text."""
    joined = _Joined([(row, _without_line_breaks(text)) for row, text in texts])
    characters = np.frombuffer(joined.text, np.uint8)
    starts, ends = _runs(_within(characters, b"az", b"AZ", b"/9", b"+", b"-", b"_"), _SHORTEST_BASE64)
    # Each run is followed by two characters that decode to zeros, which keep it apart from the next.
    lengths = ends - starts + 2
    run_ends = np.cumsum(lengths)
    runs = characters[np.arange(lengths.sum()) + np.repeat(starts - (run_ends - lengths), lengths)]
    runs[run_ends - 1] = runs[run_ends - 2] = ord("A")
    encoded, owners = runs.tobytes().translate(_FROM_URL_SAFE), joined.owners_at(starts)
    for lead in range(4, 8):
        decoded = pybase64.b64decode(
            b"A" * lead + encoded + b"A" * (8 - (lead + len(encoded)) % 4), validate=True
        )
        # Text may have a terminal's colours, and the two Latin-1 characters that come with a pasted number.
        is_text = _within(np.frombuffer(decoded, np.uint8), b" ~", b"\t\r", b"\x1b", b"\xa0", b"\xad")
        begins, stops = _runs(is_text, SHORTEST_DECODED)
        rows = owners[np.searchsorted(run_ends, (begins + 2) * 4 // 3 - lead, "right")]
        for row, begin, stop in zip(rows.tolist(), begins.tolist(), stops.tolist(), strict=True):
            text = decoded[begin:stop].decode("latin-1")
            yield from ((row, form.encode(errors="replace")) for form in (text, *decodings(text)))


def _without_line_breaks(text: bytes) -> bytes:
    """Mail breaks base64 into lines. An empty line ends it."""
    if b"\n" not in text:
        return text
    return text.replace(b"\r\n", b"\n").replace(b"\n\n", b" ").replace(b"\n", b"")


def _hashes(vault: Vault, kind: Kind, text: bytes, starts: Array, ends: Array) -> Array:
    """Mixes each term's length with its first and last eight bytes. Terms that collide only cost a closer look.

    The hashes are stored encrypted. The secret factors keep it unknown which block a word is in.
    """
    factors = np.frombuffer(vault.derive(f"search/{kind.name}"), "<u8") | np.uint64(1)
    eight_bytes_at: Array = np.ndarray((len(text) - 7,), "<u8", text, strides=(1,))
    lengths = (ends - starts).astype(np.uint64)
    spare_bits = (8 - np.minimum(lengths, 8)) * 8
    mixed = (eight_bytes_at[starts] << spare_bits) * factors[0]
    mixed ^= mixed >> 32
    mixed += (eight_bytes_at[ends - 8] >> spare_bits) * factors[1] + lengths * factors[2]
    mixed ^= mixed >> 32
    return (mixed * factors[3]) >> (64 - HASH_BITS)
