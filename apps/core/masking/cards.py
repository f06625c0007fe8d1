"""Finds digit runs that could be card numbers, whatever stands around them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

SEPARATORS = b" .-"
_ZEROS = bytes.maketrans(b"123456789.-", b"000000000  ")
# Much quicker to look for than a run, and every run is inside one.
_STRETCH = re.compile(rb"0[0 ]{12,}+")
_RUN = re.compile(rb"0(?: ?0){12,}+")
_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")

# How cards are printed, longest first: in fours, 4-6-5 or 4-6-4.
_PRINTED = [
    re.compile(pattern + rb"(?!0)")
    for pattern in (rb"0000 0000 0000 0000 0{1,3}", rb"0000 0000 0000 0{1,4}", rb"0000 000000 0{4,5}")
]
_UNBROKEN = re.compile(rb"0{13,19}(?!0)")
_FIRST_GROUP = re.compile(rb"(?<!0)0{4,}")


class Candidate(NamedTuple):
    start: int
    end: int
    digits: bytes
    printed: bool


def is_card_number(digits: bytes) -> bool:
    if not (13 <= len(digits) <= 19 and digits[0] in b"23456" and digits.isdigit()):
        return False
    luhn = sum(digits[::-2]) + sum(digits[-2::-2].translate(_DOUBLED)) - ord("0") * len(digits)
    return luhn % 10 == 0


def candidates(folded: bytes) -> Iterator[Candidate]:
    shape = folded.translate(_ZEROS)
    for stretch in _STRETCH.finditer(shape):
        for run in _RUN.finditer(shape, *stretch.span()):
            for start, end, printed in _windows(shape, *run.span()):
                digits = folded[start:end].translate(None, SEPARATORS)
                if is_card_number(digits):
                    yield Candidate(start, end, digits, printed)


def _windows(shape: bytes, start: int, end: int) -> Iterator[tuple[int, int, bool]]:
    """The whole run, then each card-shaped part of it: a card is often typed beside its date or code."""
    yield start, end, False
    if shape.find(b" ", start, end) < 0:
        return
    for group in _FIRST_GROUP.finditer(shape, start, end):
        for pattern in (*_PRINTED, _UNBROKEN):
            if part := pattern.match(shape, group.start(), end):
                yield part.start(), part.end(), pattern is not _UNBROKEN
