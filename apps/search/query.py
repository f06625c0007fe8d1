"""Reads what a person typed into the search box."""

import re
from contextlib import suppress
from dataclasses import dataclass

import phonenumbers
from django.utils.translation import gettext as _

from apps.core.errors import Invalid
from apps.search.folding import fold
from apps.search.terms import GAPS, LONGEST_GAP, NUMBER_DIGITS, WORD, Term, number_of, words_of

LONGEST_QUERY, MOST_PARTS = 2000, 100
# Each term costs a read in every segment, and a few long words already narrow a search enough.
_MOST_TERMS = 6
# A longer number may be a phone without its country code, so other digits may come before it.
_LONGEST_WHOLE_NUMBER = 8
_SHORTEST_DIALLED = 10

_QUOTES = '"“”„«»＂'
_PART = re.compile(f"[{_QUOTES}]([^{_QUOTES}]*)[{_QUOTES}]?|([^\\s{_QUOTES}]+)")
_NUMBER = re.compile(rb"[0-9%b]+" % re.escape(GAPS))
# Several numbers with only spaces between them are separate, unless one is as short as an area code.
_ONE_NUMBER = re.compile(rb"[+(]|(?:^| )[0-9]{1,3}(?: |$)")
_MAY_BE_PHONE = re.compile(r"[+(][0-9][0-9().-]*(?: [0-9(][0-9().-]*){1,6}")
_LETTER, _DIGIT, _BETWEEN_WORDS = rb"[a-z\x80-\xff]", rb"[0-9]", rb"[^0-9a-z\x80-\xff]"


@dataclass(frozen=True)
class Part:
    """A word, phrase or number that a result must have."""

    # Finds it in folded text.
    pattern: re.Pattern[bytes]
    # A row that has it has all of these. It is empty when the words are too short for the index.
    terms: list[Term]


def parse(text: str) -> list[Part]:
    if len(text) > LONGEST_QUERY:
        raise Invalid("text", _("a search has at most %(most)s characters") % {"most": LONGEST_QUERY})
    text = text.encode(errors="replace").decode().strip()
    whole = fold(text.encode())
    if _ONE_NUMBER.search(whole) and (number := _number(whole)):
        return [number]
    typed = (fold((quoted or bare).encode()) for quoted, bare in _PART.findall(_with_phones_joined(text)))
    folded = [one for one in dict.fromkeys(typed) if WORD.search(one)]
    if not folded:
        raise Invalid("text", _("a search needs a letter or a digit"))
    if len(folded) > MOST_PARTS:
        raise Invalid("text", _("a search has at most %(most)s words outside quotes") % {"most": MOST_PARTS})
    parts = [_number(one) or _phrase(one) for one in folded]
    return _with_few_terms(parts)


def _with_phones_joined(text: str) -> str:
    """Among other words, a phone is known by its plus sign or by the brackets around its area code."""

    def joined(written: re.Match[str]) -> str:
        groups = written[0].split()
        for count in range(len(groups), 1, -1):
            if _is_phone(phone := "-".join(groups[:count])):
                return " ".join(["", phone, *groups[count:]])
        return written[0]

    return _MAY_BE_PHONE.sub(joined, text)


def _is_phone(written: str) -> bool:
    digits = written.encode().translate(None, GAPS)
    return bool(_national(digits)) if written.startswith("+") else NUMBER_DIGITS <= len(digits) <= 11


def _national(digits: bytes) -> bytes:
    """What follows the country code, if these are the digits of a valid phone, and otherwise nothing."""
    with suppress(phonenumbers.NumberParseException):
        if phonenumbers.is_valid_number(parsed := phonenumbers.parse(f"+{digits.decode()}")):
            return str(parsed.national_number).encode()
    return b""


def _number(folded: bytes) -> Part | None:
    digits = folded.translate(None, GAPS)
    if not _NUMBER.fullmatch(folded) or len(digits) < NUMBER_DIGITS:
        return None
    ways = [_spaced(digits, whole=len(digits) <= _LONGEST_WHOLE_NUMBER)]
    # The text may have a phone without its country code. Messaging apps give one without its plus sign.
    national, has_plus = _national(digits), folded.startswith(b"+")
    is_long = len(national) > _LONGEST_WHOLE_NUMBER
    if is_long or (has_plus and len(national) == NUMBER_DIGITS):
        ways.append(_spaced(national, whole=not (has_plus and is_long)))
    # Zeros that are only dialled, as in 011 91234-5678.
    if digits.startswith(b"0") and len(dialled := digits.lstrip(b"0")) >= _SHORTEST_DIALLED:
        ways.append(_spaced(dialled, whole=False))
    return Part(re.compile(b"|".join(ways)), [number_of(digits)])


def _spaced(digits: bytes, *, whole: bool) -> bytes:
    first, *rest = (bytes([digit]) for digit in digits)
    gap = rb"[%b]{0,%d}" % (re.escape(GAPS), LONGEST_GAP)
    return gap.join([first + rb"(?<![0-9]{2})" * whole, *rest]) + rb"(?![0-9])"


def _phrase(folded: bytes) -> Part:
    first, *rest = words = WORD.findall(folded)
    # The pattern begins with the word itself, and looks behind afterwards, which is many times quicker.
    pattern = rb"%b(?<!%b%b)" % (first, _class_of(first), first)
    for before, word in zip(words, rest, strict=False):
        pattern += _BETWEEN_WORDS + (b"++" if _class_of(before) == _class_of(word) else b"*+") + word
    return Part(re.compile(pattern + rb"(?!%b)" % _class_of(words[-1])), words_of(folded))


def _class_of(word: bytes) -> bytes:
    return _DIGIT if word.isdigit() else _LETTER


def _with_few_terms(parts: list[Part]) -> list[Part]:
    """Keeps the terms that are likely to be rarest: those with digits, then the longest."""
    every = dict.fromkeys(term for part in parts for term in part.terms)
    kept = sorted(every, key=lambda term: len(term.text) * (1 + term.text.isdigit()), reverse=True)[
        :_MOST_TERMS
    ]
    return [Part(part.pattern, [term for term in part.terms if term in kept]) for part in parts]
