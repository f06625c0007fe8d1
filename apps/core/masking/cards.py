"""Finds digit runs that could be card numbers, whatever stands around them."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

SEPARATORS = b" .-"
# In a text's outline, every digit is 0 and every separator a space.
OUTLINES = bytes.maketrans(b"123456789.-", b"000000000  ")
# The outline of each printed card holds one of these.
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
# The prefixes and lengths of Visa, Mastercard, Amex, Diners, JCB, and of Discover, UnionPay, Elo and Hipercard.
_ISSUED = re.compile(rb"(?:4\d|5[0-5]|2[2-7]|35|6[02-5])\d{14}|3[47]\d{13}|3[068]\d{12}")
_PAYMENT_WORDS = rb"cobr(?:ar|[ae])|debit(?:ar|[aeo])?|credito?|charge|cargar|pag(?:ar|[ou]e?)|pay"
_MONTH_AND_YEAR = rb"(?:0[1-9]|1[0-2]) ?/ ?(?:20)?[2-4]\d"
# The outline of whatever the next two patterns match holds one of these.
PAYMENT_SIGNS = frozenset(
    {b"cobr", b"debit", b"credit", b"charge", b"cargar", b"pag", b"pay", b"00/", b"00 /"}
)
PAYMENT_BEFORE = re.compile(rb"(?<![a-z0-9])(?:" + _PAYMENT_WORDS + rb")(?: [^\n\"_]{0,24}|[:,] ?)\Z")
EXPIRY_AFTER = re.compile(
    rb"[\s,;.?|/-]{1,4}(?:(?:[a-z]{1,4} ){0,2}(?:val|venc|exp|cad|good)[a-z]{0,9}(?: [a-z]{1,5})?[\s.:]{1,3})?"
    + _MONTH_AND_YEAR
    + rb"(?!\d|/\d\d(?:\d\d)?(?!\d))"
)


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


def is_issued(digits: bytes) -> bool:
    """Whether a card network gives out such numbers. A timestamp or a phone's IMEI is not one of them."""
    return _ISSUED.fullmatch(digits) is not None and is_card_number(digits)


def has_enough_digits(folded: bytes) -> bool:
    return any(stretch.count(b"0") >= 13 for stretch in _STRETCH.findall(folded.translate(OUTLINES)))


def candidates(folded: bytes, wanted: Callable[[Candidate], bool] = bool) -> Iterator[Candidate]:
    """The runs that pass the check digit and are `wanted`, none overlapping another."""
    outline = folded.translate(OUTLINES)
    for stretch in _STRETCH.finditer(outline):
        position, end = stretch.span()
        while group := _GROUP.search(outline, position, end):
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
