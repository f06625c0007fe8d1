"""The masking rules for free text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from apps.core.masking import cards
from apps.core.masking.folding import fold, visible
from apps.core.masking.names import is_compound, kinds_of, withheld_as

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


MARKER = re.compile(rb"\[(?:withheld|retido|retenido):[a-z]{3,10}(?: \*{4}\d{4})?\]")

_CARD = rb"cards?|cartao|cartoes|tarjetas?|visa|mastercard|amex|elo|hipercard|diners|cvv|cvc"
_ORDER = (
    rb"(?:order|pedido|protocolo|ticket|chamado|tracking|rastreio|rastreamento|invoice|fatura|factura|boleto"
    rb"|nfe?|apolice|sinistro|reserva|booking|matricula)s?|orden(?:es|s)?|ordem"
)
_CARD_WORD = _words(_CARD)
_ORDER_WORD = _words(_ORDER)
_KEYWORD = _words(rb"(?P<card>" + _CARD + rb")|" + _ORDER)
_ESCAPED_SPACES = (rb"\n", rb"\r", rb"\t")
_CODE_WORD = _words(
    rb"cv[vc]2?|cvn|security\s+code|card\s+verification\s+(?:code|value)|codigo\s+de\s+segur(?:anca|idad)"
)
_LONE_GROUP = re.compile(rb"(?<![a-z0-9$%])(?<!\d[.,/:-])\d{3,4}(?![a-z0-9$%])(?![.,/:-]\d)")
_URL_CREDENTIALS = re.compile(
    rb"(?<=[a-z0-9]://)[^\s/:@\"]{0,256}:(?!\d{2,5}\?\w{1,64}=)[^\s/\"]{1,1024}(?=@)"
)
_PASSWORD_WORD = _words(rb"password|passwd|passcode|pin|senha|contrasena|(?P<clave>clave)")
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
_NOT_A_PASSWORD = re.compile(
    rb"an?|the|[ao]s?|uma?|el|l[ao]s?|un[ao]?|yes|no|not|sim|nao|si|null|none|true|false|wrong|incorrect|invalid"
    rb"|expired|forgot(?:ten)?|new|old|blocked|locked|required|correct|reset|weak|too"
    rb"|being|still|now|missing|valid|case-sensitive|pessoal|muito|muy|(?:obrigatori|obligatori|necess?ari)[ao]"
    rb"|(?:errad|incorret|incorrect|invalid|expirad|vencid|esquecid|olvidad|bloquead|nov|nuev|corret)[ao]"
)
# With its sign: one that ends a token speaks of the next token.
_LONGEST_KEYWORD = len('contrasena":')
_CLOSING_PUNCTUATION = ".,;:!?)]}\"'"


def mask_text(text: str, counts: Counts, *, after_card_talk: bool = False, is_json: bool = False) -> str:
    """Adds what it withheld to `counts`.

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


def _mask_once(text: str, counts: Counts, after_card_talk: bool, is_json: bool) -> str:
    shown, positions = visible(text)
    folded = MARKER.sub(lambda found: b"\1" * len(found[0]), fold(shown))
    taken = bytearray(folded)
    findings = []
    # On an overlap the earlier rule wins.
    for finding in (
        *(Finding(*found.span(), "secret") for found in _URL_CREDENTIALS.finditer(folded)),
        *_cards(folded, after_card_talk),
        *_security_codes(folded),
        *_passwords(shown, folded),
        *_named_values(shown, folded),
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


def _cards(folded: bytes, after_card_talk: bool) -> Iterator[Finding]:
    for start, end, digits, printed in cards.candidates(folded):
        after_letter = folded[start - 1 : start].isalpha() and not folded.endswith(_ESCAPED_SPACES, 0, start)
        if after_letter or folded[end : end + 1].isalpha():
            continue
        before = list(_KEYWORD.finditer(folded, max(0, start - 40), start))
        nearest = before[-1] if before else _KEYWORD.search(folded, end, end + 40)
        if printed or (nearest["card"] if nearest else after_card_talk):
            yield Finding(start, end, "card", digits[-4:])


def _security_codes(folded: bytes) -> Iterator[Finding]:
    for word in _CODE_WORD.finditer(folded):
        start, end = word.span()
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
        if start < end and not _NOT_A_PASSWORD.fullmatch(folded, start, end):
            yield Finding(start, end, "password")


def _named_values(text: str, folded: bytes) -> Iterator[Finding]:
    """Fields that no parser reads for us: a printed dict, JSON amid prose or cut short, a header, a query."""
    reached = 0
    for field in _FIELD.finditer(folded):
        name = text[field.start() : field.end("name")]
        if field.start() < reached or not (kinds := kinds_of(name)):
            continue
        # A plain word before a colon is prose.
        if not (field["quote"] or field["sign"] == b"=" or is_compound(name)):
            continue
        if not (found := _FIELD_VALUE.match(text, field.end())):
            continue
        start, end = found.span(found.lastindex or 0)
        if found[4]:
            reached, end = end, start + len(found[4].rstrip(_CLOSING_PUNCTUATION))
        if start == end or _NOT_A_PASSWORD.fullmatch(folded, start, end):
            continue
        if withheld := withheld_as(kinds, folded[start:end]):
            yield Finding(start, end, *withheld)


def _looks_typed(text: str, lead: re.Match[bytes]) -> bool:
    """People often leave the accent off "é"; a following token with a digit gives that away, unless it is short."""
    token = text[lead.end() : lead.end() + 64].split(maxsplit=1)
    return bool(token) and len(token[0]) >= 4 and any(character.isdigit() for character in token[0])
