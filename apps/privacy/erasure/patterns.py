"""How each kind of handle is written in plain text, and how to tell it from text that only resembles it."""

import re
from collections.abc import Iterator
from contextlib import suppress

import phonenumbers
from phonenumbers import PhoneNumberFormat

from apps.conversations.handles import Handle
from apps.conversations.identity import DOCUMENT_TYPES, bare_document, valid_phone
from apps.search.terms import NUMBER_DIGITS

# Anything shorter could be someone else's number or word.
_SHORTEST_NATIONAL_NUMBER, _SHORTEST_NUMERIC_ID, _SHORTEST_ID = 9, 10, 6
# An id this long is the person's even as part of a longer key.
_UNMISTAKABLE_ID = 16

# Scripts that are written without spaces are left out, since their letters touch an address without extending it.
_LETTER = "[0-9A-Za-zÀ-ÖØ-öø-ɏ]"
# An apostrophe joins the parts of a name such as o'neil, but not Python's b'...' and u'...' to their text.
_WHOLE_WORD_START = (
    rf"(?<!{_LETTER})(?<!{_LETTER}[._+-])(?<!{_LETTER}\\[._+-])(?:(?<!{_LETTER}')|(?<=(?<!{_LETTER})[bu]'))"
)
_GAP = r"[ \t\r\n()./_+-]{0,3}"
_TOP_LEVEL_DOMAINS = [
    *sorted(region.lower() for region in phonenumbers.SUPPORTED_REGIONS),
    *("uk", "eu", "com", "net", "org", "edu", "gov", "mil", "int", "info", "biz", "app", "dev", "xyz"),
    *("online", "site", "store", "tech", "cloud", "example", "invalid", "local", "test"),
]
# `.br` makes another address. `.Thanks`, `.It` and `.pdf` do not.
_MORE_DOMAIN = rf"(?:\\?[.-][0-9A-Za-z]+){{0,8}}\\?\.(?:{'|'.join(_TOP_LEVEL_DOMAINS)}|[A-Z]{{2,3}}(?<!PDF)(?<!OK))(?!{_LETTER})"
_COUNTRY_CODE = re.compile(rf"(?<!{_LETTER})\+[1-9][0-9]{{0,2}}[ (.-]{{1,2}}\Z")
_PLUS_SIGN = re.compile(rf"(?<!{_LETTER})\+\Z")
_DIGEST_OR_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32,}", re.IGNORECASE)
_RUN = re.compile(r"[0-9A-Za-z]+")


class Pattern:
    """Finds one spelling of a handle in text that has been decoded."""

    def __init__(self, regex: str, forms: list[str], pieces: list[str], *, has_gaps: bool = False) -> None:
        self._regex = re.compile(regex)
        # Each match has the letters and digits of one of these.
        self.forms = forms
        # Nearly every match has one of these exactly, which is how it is found in base64.
        self.pieces = pieces
        # Punctuation may come between any two of its characters.
        self.has_gaps = has_gaps

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        return (match.span() for match in self._regex.finditer(text))


class _Phone(Pattern):
    def __init__(self, number: str) -> None:
        code, national, printed = "", number[1:], [number]
        # How it is dialled at home may have other digits, such as the 15 of Argentine mobiles.
        at_home = []
        with suppress(phonenumbers.NumberParseException):
            parsed = phonenumbers.parse(number)
            code = str(parsed.country_code)
            national = number[1 + len(code) :]
            printed.append(phonenumbers.format_number(parsed, PhoneNumberFormat.NATIONAL))
            at_home = [national, re.sub(r"\D", "", printed[-1])]
        at_home = [form.lstrip("0") for form in at_home if len(form) >= _SHORTEST_NATIONAL_NUMBER]
        # Brazil dials a carrier's two digits after the zero.
        trunk = rf"0[ (-]{{0,2}}(?:[1-9]{{2}}{_GAP})?" if code == "55" else "0[ ()-]{0,2}"
        ways = [rf"(?P<abroad>(?:\+ ?|00 ?|0)?{_spaced(code)}{_GAP}(?:0{_GAP})?{_spaced(national)})"]
        ways += [f"(?:{trunk})?{_spaced(form)}" for form in dict.fromkeys(at_home)]
        # A short number is only matched after its country code, and is much rarer with it.
        abroad = [national] if len(national) >= NUMBER_DIGITS else [code + national, f"{code}0{national}"]
        super().__init__(
            # The digits must not be part of a longer number, or of one with decimals.
            rf"(?<![0-9])(?<!(?<![0-9])0\.)(?:{'|'.join(ways)})(?![0-9]|\.(?!0+(?![0-9]))[0-9]{{1,4}}(?![0-9]))",
            [*abroad, *at_home],
            [form[-4:] for form in printed],
            has_gaps=True,
        )
        self._is_also_foreign = valid_phone(f"+{national}") is not None

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        for match in self._regex.finditer(text):
            start, end = match.span()
            if _is_inside_an_id(text, start, end) or (not match["abroad"] and self._is_foreign(text, start)):
                continue
            opens_before = text[start - 1 : start] == "(" and match[0].count(")") > match[0].count("(")
            yield start - opens_before, end

    def _is_foreign(self, text: str, start: int) -> bool:
        """Says whether these national digits are written as part of another country's number."""
        near = max(0, start - 7)
        if _COUNTRY_CODE.search(text, near, start):
            return True
        return self._is_also_foreign and _PLUS_SIGN.search(text, near, start) is not None


def pattern_of(handle: Handle) -> Pattern | None:
    """Returns None for a handle that other people's data could match by chance, or that names no one person."""
    value = handle.value
    if handle.type == "phone_e164":
        return _Phone(value)
    if handle.type in DOCUMENT_TYPES and _SHORTEST_NUMERIC_ID <= len(bare := bare_document(value)) <= 20:
        regex = rf"(?<!{_LETTER})(?i:{_spaced(bare, '[ ./-]?')})(?!{_LETTER})"
        return Pattern(regex, [bare], [bare, value], has_gaps=True)
    if handle.type == "email_domain" or len(value) < (
        _SHORTEST_NUMERIC_ID if value.isdigit() else _SHORTEST_ID
    ):
        return None

    written = re.escape(value)
    if handle.type == "email":
        # Decoding a form turns a plus sign into a space.
        written = written.replace(r"\+", "[+ ]")
        regex = rf"{_WHOLE_WORD_START}(?i:{written})(?!{_LETTER}|{_MORE_DOMAIN})"
    elif len(value) >= _UNMISTAKABLE_ID:
        regex = rf"(?<!{_LETTER}){written}(?!{_LETTER})"
    else:
        regex = rf"{_WHOLE_WORD_START}{written}(?!{_LETTER}|\\?[_-]{_LETTER}|\.(?![A-Z][a-z]){_LETTER})"
    # The piece leaves out its first letter, which is often a capital.
    piece = max(_RUN.findall(value), key=len, default="")[1:]
    piece = piece if len(piece) >= 4 else value
    return Pattern(regex, [value], [piece, piece.upper()])


def _spaced(characters: str, gap: str = _GAP) -> str:
    return gap.join(map(re.escape, characters))


def _is_inside_an_id(text: str, start: int, end: int) -> bool:
    around = _DIGEST_OR_UUID.finditer(text, max(0, start - 64), end + 64)
    return any(found.start() <= start and end <= found.end() for found in around)
