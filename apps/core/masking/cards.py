"""Finds digit runs that could be card numbers, whatever stands around them."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

SEPARATORS = b" .-"
# In a shape, every digit is 0 and every separator a space.
SHAPES = bytes.maketrans(b"123456789.-", b"000000000  ")
# The shape of each printed card holds one of these.
PRINTED_PARTS = (b" 0000 0000 0", b" 000000 0000")

# Much quicker to look for than a run, and every run is inside one.
_STRETCH = re.compile(rb"0[0 ]{12,}+")
# What may follow the first digit of a group, in the order of trying, and whether cards are printed that way.
# First the whole run, then each card-shaped part of it: a card is often typed beside its date or code.
_FORMS = {
    rb"(?<!0 0)(?: ?0){12,18}+(?! 0)": False,
    rb"000 0000 0000 0000 0{1,3}": True,
    rb"000 0000 0000 0{1,4}|000 000000 0{4,5}": True,
    rb"0{12,18}|(?!000 0000 0000 0)000(?: {1,3}0000){3}": False,
}
_GROUP = re.compile(
    rb"0(?<!00)(?:(?<!0 0)|(?=000))" + b"".join(rb"(?:(?=(%b)(?!0))|)" % form for form in _FORMS)
)
_DOUBLED = bytes.maketrans(b"0123456789", b"0246813579")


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


def candidates(folded: bytes, wanted: Callable[[Candidate], bool] = bool) -> Iterator[Candidate]:
    """Those that are `wanted`, none overlapping another."""
    shape = folded.translate(SHAPES)
    for stretch in _STRETCH.finditer(shape):
        position, end = stretch.span()
        while group := _GROUP.search(shape, position, end):
            position = group.end()
            if folded[group.start()] in b"23456" and (found := _first_wanted(folded, group, wanted)):
                position = found.end
                yield found


def _first_wanted(
    folded: bytes, group: re.Match[bytes], wanted: Callable[[Candidate], bool]
) -> Candidate | None:
    start = group.start()
    for form, printed in enumerate(_FORMS.values(), 1):
        if (end := group.end(form)) > 0:
            digits = folded[start:end].translate(None, SEPARATORS)
            if is_card_number(digits) and wanted(found := Candidate(start, end, digits, printed)):
                return found
    return None
