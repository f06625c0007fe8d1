"""The masking rules for free text."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from apps.core.masking import cards, credentials, prescan, shapes
from apps.core.masking.folding import fold, visible
from apps.core.masking.names import (
    LABEL_KEYS,
    VALUE_KEYS,
    is_compound,
    kinds_of,
    labels_a_secret,
    withheld_as,
)
from apps.core.masking.opaque import OpaqueParts
from apps.core.masking.vocabulary import CARD_WORDS, MARKER, NOT_A_PASSWORD, PASSWORD_WORDS

Counts = dict[str, int]


class Finding(NamedTuple):
    start: int
    end: int
    kind: str
    last_digits: bytes = b""


def marker(kind: str, last_digits: bytes = b"") -> str:
    return f"[withheld:card ****{last_digits.decode()}]" if last_digits else f"[withheld:{kind}]"


def _words(pattern: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"(?<![a-z0-9])(?:" + pattern + rb")(?![a-z0-9])")


_CARD = b"|".join(sorted(CARD_WORDS))
_ORDER = (
    rb"(?:order|pedido|protocolo|ticket|chamado|tracking|rastreio|rastreamento|invoice|fatura|factura|boleto"
    rb"|nfe?|apolice|sinistro|reserva|booking|matricula)s?|orden(?:es|s)?|ordem"
)
_CARD_WORD = _words(_CARD)
_ORDER_WORD = _words(_ORDER)
_OTHER_NUMBER = _words(_ORDER + rb"|id|ref|conta|account|cuenta|codigo|code|cupom|coupon|voucher|lote")
_KEYWORD = _words(rb"(?P<card>" + _CARD + rb")|" + _ORDER)
# Letters may touch a card number only as an escaped line break, a card word before it or a code word after.
_TOUCHING_BEFORE = re.compile(rb"(?:\\[nrt]|(?<![a-z0-9])(?:" + _CARD + rb"))\Z")
_CODE_WORD = re.compile(
    rb"(?<![a-z])(?:cv[vc](?:2(?=\d{4}(?!\d)|(?!\d)))?|cvn|security\s+code|card\s+verification\s+(?:code|value)"
    rb"|codigo\s+de\s+segur(?:anca|idad))(?![a-z])"
)
_GROUP = rb"\d{3,4}(?![a-z0-9$%])(?![.,/:-]\d)"
_OWN_GROUP = re.compile(rb"[.:-]?(" + _GROUP + rb")")
_LONE_GROUP = re.compile(rb"(?<![a-z0-9$%])(?<!\d[.,/:-])" + _GROUP)
_PASSWORD_WORD = _words(b"|".join(sorted(PASSWORD_WORDS)) + rb"|(?P<clave>clave)")
# Markdown's bold may close on either side of the sign.
_SIGN = rb"(?:[\"']|\*\*)?[ \t]{0,8}[:=](?:\*\*(?=\s))?\s{0,8}"
_UP_TO_THREE_WORDS = rb"(?:[ \t]{1,8}[a-z0-9'-]{1,40}){0,3}?"
_BEFORE_PASSWORD = re.compile(
    _UP_TO_THREE_WORDS
    + rb"(?:"
    + _SIGN
    + rb"|\s{1,8}(?P<verb>e|eh|is|es|era|was|sera)(?:"
    + _SIGN
    + rb"|\s{1,8}))"
)
_BEFORE_CLAVE = re.compile(_UP_TO_THREE_WORDS + _SIGN + rb"(?P<verb>)")
# With nothing but a space before it: digits, or letters and then digits. Not a year, or India's postal PIN.
_BARE_PASSWORD = re.compile(
    rb" ((?!20[0-3])\d{4}|(?<!pin )(?:\d{5,8}|[a-z@#$!_]{3,32}\d{2,16}[a-z0-9@#$!_]{0,32}))"
    rb"(?=[.,;?)\"']{0,4}(?:\s|\Z))"
)
# In Brazil a "senha" is also the ticket for a queue, and a "pin" is as often hardware or a place on a map.
_QUEUE_TICKET = re.compile(rb"[a-z]{0,3}\d{2,4}")
_QUEUE_WORD = _words(
    rb"guiche|balcao|fila|painel|consultorio|sala|triagem|preferencial|chamada|chamando|chamou"
)
_OWNER_OF_PIN = re.compile(
    rb"(?:(?<![a-z])(?:my|your|meu|seu|mi|[st]u|new|novo|nuevo|atm|sim|debit|login|user|usuario|account|conta|cuenta|"
    + _CARD
    + rb")|\d{4}|\x01),? (?:(?:and|with|e|com|y|con) )?\Z"
)
_PASSWORD = re.compile(r"\"([^\"\n]{1,64})\"|'([^'\n]{1,64})'|“([^”\n]{1,64})”|(\S+)")
_QUOTED_SIGN = re.compile(rb"[\"'][ \t]*:\s*\Z")
_FIELD = re.compile(
    rb"(?<![a-z0-9_-])(?P<name>[a-z0-9_-]{2,64}+)(?P<quote>\\?[\"'])?[ \t]{0,8}(?P<sign>[:=])[ \t]{0,8}"
)
# Quoted in three ways, or bare, like `_PASSWORD`. Text that was cut short may lack its last quote.
_FIELD_VALUE = re.compile(
    r'"((?:[^"\\\n]|\\.)++)(?:"|\Z)'
    r"|'([^'\n]++)(?:'|\Z)"
    r'|\\"([^"\\\n]++)\\"'
    r"|([^\s\"'\\,;&=(){}\[\]][^\s\"'\\,;&(){}\[\]]*+)"
)
_ELEMENT = re.compile(
    rb"<(?:[a-z0-9]{1,20}:)?(?P<name>[a-z0-9_-]{2,64}+)(?: [^<>]{0,200}+)?>(?P<value>[^<]++)</"
)
# What parts the name of a listed field from its value.
_WITHIN_PAIR = re.compile(rb"[^{}()<>\[\]]{0,80}")
# Counted with its sign. A keyword that ends one token introduces the next, so it must be read again.
_LONGEST_KEYWORD = len('contrasena":')
_CLOSING_PUNCTUATION = ".,;:!?)]}\"'"


def mask_text(text: str, counts: Counts, *, after_card_talk: bool = False, is_json: bool = False) -> str:
    """Returns the text with markers in place of its secrets, and adds what it withheld to `counts`.

    `after_card_talk`: the message before this one, or the field's name, spoke of a card.
    `is_json`: its strings are masked already, and no rule may run over its punctuation.
    """
    # A marker changes what stands near its neighbours, so repeat until masking again would change nothing.
    for _ in range(8):
        masked = _mask_once(text, counts, after_card_talk, is_json)
        if masked is text:
            break
        text = masked
    return text


def mentions_card(text: str) -> bool:
    return _CARD_WORD.search(fold(text)) is not None


def has_a_long_number(text: str) -> bool:
    """Says whether it has a number that is long enough to be a card's."""
    return cards.has_enough_digits(visible(text)[1])


def _mask_once(text: str, counts: Counts, after_card_talk: bool, is_json: bool) -> str:
    if not (after_card_talk or prescan.is_suspect(text)):
        return text
    shown, folded, positions = visible(text)
    folded = MARKER.sub(lambda found: b"\1" * len(found[0]), folded)
    taken = bytearray(folded)
    cased = shown.encode("ascii", "replace")
    opaque = OpaqueParts(cased)
    prose = opaque.blanked(folded)
    findings = []
    # On an overlap the earlier rule wins.
    for finding in (
        *(Finding(*span, "secret") for span in credentials.in_urls(folded)),
        *(Finding(*span, "secret") for span in credentials.in_headers(folded)),
        *(Finding(*span, "secret") for span in credentials.after_schemes(shown, folded)),
        *(Finding(*span, "secret") for span in shapes.find(cased) if not opaque.is_inside_a_file(span[0])),
        *_cards(prose, positions, after_card_talk),
        *_security_codes(prose),
        *_passwords(shown, prose),
        *_named_values(shown, prose),
        *_elements(shown, prose),
        *(Finding(*span, "secret") for span in credentials.after_words(folded)),
    ):
        if is_json and finding.kind != "card" and not _is_whole_member(folded, finding):
            continue
        if taken.find(1, finding.start, finding.end) < 0:
            taken[finding.start : finding.end] = b"\1" * (finding.end - finding.start)
            findings.append(finding)
    if not findings:
        return text

    pieces: list[str] = []
    start = 0
    for finding in sorted(findings):
        pieces += text[start : positions[finding.start]], marker(finding.kind, finding.last_digits)
        start = positions[finding.end - 1] + 1
        counts[finding.kind] = counts.get(finding.kind, 0) + 1
    return "".join(pieces) + text[start:]


def _is_whole_member(folded: bytes, finding: Finding) -> bool:
    before = b"".join(folded[max(0, finding.start - 12) : finding.start].split())
    return before.endswith(b'":"') and folded.startswith(b'"', finding.end)


def _cards(folded: bytes, positions: Sequence[int], after_card_talk: bool) -> Iterator[Finding]:
    def touches_letter(digit: int, neighbour: int) -> bool:
        """Not across an invisible mark, such as those that enclose a pasted number."""
        return (
            folded[neighbour : neighbour + 1].isalpha() and abs(positions[digit] - positions[neighbour]) == 1
        )

    def is_card(candidate: cards.Candidate) -> bool:
        start, end, _digits, printed = candidate
        before_letter = touches_letter(end - 1, end)
        if before_letter and not _CODE_WORD.match(folded, end):
            return False
        if touches_letter(start, start - 1) and not _TOUCHING_BEFORE.search(
            folded, max(0, start - 12), start
        ):
            return False
        if printed or before_letter or _is_paid_with(folded, candidate):
            return True
        before = list(_KEYWORD.finditer(folded, max(0, start - 40), start))
        nearest = before[-1] if before else _KEYWORD.search(folded, end, end + 40)
        return bool(nearest["card"]) if nearest else after_card_talk

    for start, end, digits, _printed in cards.candidates(folded, is_card):
        yield Finding(start, end, "card", digits[-4:])


def _is_paid_with(folded: bytes, candidate: cards.Candidate) -> bool:
    """Whether a number with no card word near it follows a word like "charge", or precedes an expiry date."""
    start, end, digits, _printed = candidate
    if end - start != len(digits) or not cards.is_issued(digits):
        return False
    if payment := cards.PAYMENT_BEFORE.search(folded, max(0, start - 40), start):
        return not _OTHER_NUMBER.search(folded, payment.start(), start)
    has_expiry = cards.EXPIRY_AFTER.match(folded, end, end + 40)
    return bool(has_expiry) and not _OTHER_NUMBER.search(folded, max(0, start - 14), start)


def _security_codes(folded: bytes) -> Iterator[Finding]:
    for word in _CODE_WORD.finditer(folded):
        start, end = word.span()
        if own := _OWN_GROUP.match(folded, end):
            yield Finding(*own.span(1), "cvv")
            continue
        # Part of a longer name or number, such as a product's code.
        if folded[end : end + 1].isdigit() or folded[start - 1 : start].isdigit():
            continue
        # Searched a little past the window, so that a longer number is not cut into a lone group.
        group = _LONE_GROUP.search(folded, end, end + 40)
        if group and (group.start() > end + 30 or _ORDER_WORD.search(folded, end, group.start())):
            group = None
        if folded.find(1, end, group.start() if group else end + 30) >= 0 and _follows_marker(folded, end):
            continue
        group = group or next(reversed(list(_LONE_GROUP.finditer(folded, max(0, start - 12), start))), None)
        if group:
            yield Finding(*group.span(), "cvv")


def _follows_marker(folded: bytes, end: int) -> bool:
    """Whether the first marker after a code word is that word's own, already withheld, code."""
    start = folded.index(1, end)
    length = len(marker("cvv"))
    return folded[start : start + length + 1].count(1) == length


def _passwords(text: str, folded: bytes) -> Iterator[Finding]:
    reached = 0
    for word in _PASSWORD_WORD.finditer(folded):
        # Reading one long token again for each keyword inside it would take quadratic time.
        if word.start() < reached:
            continue
        lead = (_BEFORE_CLAVE if word["clave"] else _BEFORE_PASSWORD).match(folded, word.end())
        bare = None if lead or word["clave"] else _BARE_PASSWORD.match(folded, word.end())
        if bare and _is_secret_code(text, folded, word, bare):
            yield Finding(*bare.span(1), "password")
        # Portuguese "é" is "is", but a bare "e" is "and".
        if not lead or (
            lead["verb"] == b"e" and text[lead.start("verb")] in "eE" and not _looks_typed(text, lead)
        ):
            continue
        after_quoted_name = _QUOTED_SIGN.search(lead[0])
        if not (found := (_FIELD_VALUE if after_quoted_name else _PASSWORD).match(text, lead.end())):
            continue
        start, end = found.span(found.lastindex or 0)
        if found[4]:
            reached = end - _LONGEST_KEYWORD
            end = start + len(found[4].rstrip(_CLOSING_PUNCTUATION))
        if start < end and not NOT_A_PASSWORD.fullmatch(folded, start, end):
            yield Finding(start, end, "password")


def _is_secret_code(text: str, folded: bytes, word: re.Match[bytes], code: re.Match[bytes]) -> bool:
    """For a code that follows its keyword with no sign or verb between them."""
    start, end = word.span()
    near = max(0, start - 40)
    if word[0] == b"senha" and _QUEUE_TICKET.fullmatch(code[1]):
        return not _QUEUE_WORD.search(folded, near, code.end() + 40)
    if word[0] == b"pin" and text[start:end] != "PIN":
        return code.end() - start == len(folded) or bool(_OWNER_OF_PIN.search(folded, near, start))
    return True


def _named_values(text: str, folded: bytes) -> Iterator[Finding]:
    """Fields that no parser reads for us: a printed dict, JSON amid prose or cut short, a header, a query."""
    reached, labels = 0, {}
    for field in _FIELD.finditer(folded):
        name = text[field.start() : field.end("name")]
        if field.start() < reached:
            continue
        if name in LABEL_KEYS:
            labels[name] = field.end()
            continue
        if name in VALUE_KEYS:
            name = _label_of(text, folded, field, labels)
        # A plain word before a colon is prose.
        elif not (kinds_of(name) and (field["quote"] or field["sign"] == b"=" or is_compound(name))):
            continue
        if not (name and (found := _FIELD_VALUE.match(text, field.end()))):
            continue
        start, end = found.span(found.lastindex or 0)
        if found[4]:
            reached, end = end, start + len(found[4].rstrip(_CLOSING_PUNCTUATION))
        yield from _named(name, text, start, end)


def _label_of(text: str, folded: bytes, field: re.Match[bytes], labels: dict[str, int]) -> str:
    """What names this `value` field, if it is a secret. `labels` has where each kind of label last started."""
    for key, start in labels.items():
        if not _WITHIN_PAIR.fullmatch(folded, start, field.start()):
            continue
        label, value = (_short_value(text, at) for at in (start, field.end()))
        if isinstance(label, str) and labels_a_secret(label, value, key):
            return label
    return ""


def _short_value(text: str, start: int) -> str | int | None:
    if not (found := _FIELD_VALUE.match(text, start, start + 200)):
        return None
    return int(found[4]) if found[4] and found[4].isdecimal() else found[found.lastindex or 0]


def _elements(text: str, folded: bytes) -> Iterator[Finding]:
    """XML, as SOAP services take and return it."""
    for element in _ELEMENT.finditer(folded):
        name, value = (text[slice(*element.span(group))] for group in ("name", "value"))
        if labels_a_secret(name, value) and not value.isspace():
            yield from _named(name, text, *element.span("value"))


def _named(name: str, text: str, start: int, end: int) -> Iterator[Finding]:
    value = fold(text[start:end])
    if value and not NOT_A_PASSWORD.fullmatch(value) and (withheld := withheld_as(kinds_of(name), value)):
        yield Finding(start, end, *withheld)


def _looks_typed(text: str, lead: re.Match[bytes]) -> bool:
    """People often leave the accent off "é"; a following token with a digit gives that away, unless it is short."""
    token = text[lead.end() : lead.end() + 64].split(maxsplit=1)
    return bool(token) and len(token[0]) >= 4 and any(character.isdigit() for character in token[0])
