"""Finds credentials by where they stand: in a URL, in a header, or after a word such as "token"."""

import binascii
import re
from collections.abc import Iterator

from apps.core.masking import vocabulary
from apps.core.masking.shapes import Span

_IN_URL = re.compile(rb"://(?<=[a-z0-9]://)([^\s/:@\"]{0,256}:(?!\d{2,5}\?\w{1,64}=)[^\s/\"]{1,1024})(?=@)")
_AFTER_SCHEME = re.compile(rb"b(?:earer|(?P<basic>asic)) (?P<token>[\w.~+/-]{5,}[\w~+/-]=*)")
_LETTER_AND_DIGIT = re.compile(rb"(?=.*[a-z]).*\d|.{24}")
_AS_IN_HEADER = re.compile(rb"(?:\A|[\"'`:=]|authorization) ?\Z")
# Anywhere else, a token must be longer than the "3-piece" of a ring bearer's suit.
_LONG_TOKEN = re.compile(rb"(?=.{16})(?=.*[a-z]).*\d|.{32}")

# What parts a header's name from its value in HTTP, in a printed dict or pair, and in a printed HAR entry.
_HEADER_SIGN = (
    rb"(?:\\?[\"'], ?(?:\\?[\"']value\\?[\"']: ?)?(?=b?\\?[\"'])|\\?[\"']? ?[:=] {0,8})\[?(?:b?\\?[\"'])?"
)
_COOKIE = rb"[\w.$%\[\]-]{1,100}+=(?:\"[^\"\s,;]++\"|[^\s;\"'\\]*+)"
_COOKIE_HEADER = re.compile(
    rb"cookies?" + _HEADER_SIGN + rb"(" + _COOKIE + rb"(?:; ?(?:" + _COOKIE + rb"|secure|httponly))*+)"
)
_AUTHORIZATION_HEADER = re.compile(
    rb"authorization" + _HEADER_SIGN + rb"(?:"
    rb"(?:digest|oauth|aws4-hmac-sha256|signature|hawk|token) "
    rb"(?P<parameters>(?:[\w-]++=(?:\\?\"[^\"\n]*+\"|[^\s,\"'\\]++)(?:, ?)?)++)"
    rb"|(?:token|api-?key|key|bot|oauth|jwt|ssws) (?P<token>(?=[\w.-]*\d|\S{24})[\w.~+/=:|-]{6,}+)"
    rb"|(?:[\w-]{2,24} )?(?P<other>[\w.~+/=:|-]{20,}+))"
)
_AFTER_WORD = re.compile(
    rb"(?:token|secret|credentials?|(?:api|access|license)[ -]?key|(?:my|your) key|(?:chave|clave) (?:d[ae] )?(?:api|acc?ess?o))"
    rb"(?: (?:is|was|provided|used|value|here|e|eh|es|de|acc?ess?o)){0,3}"
    rb"(?: ?[:=]\s{0,4}| )[\"'`*]{0,2}(?P<token>[\w.~+/-]{19,}[\w~+/-]=*)"
)
_UUID = rb"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# A link, a path, a blockchain address, or a file's or host's name.
_NOT_A_TOKEN = re.compile(rb"https?:|[./~]|0x[0-9a-f]{40}\Z|.*\.[a-z]{2,4}\Z")
_MIXED_RUN = re.compile(
    rb"(?<![a-z0-9])(?=[a-z0-9]{12})(?:[a-z]++\d++[a-z]|\d++[a-z]++\d|[a-z]{28})|" + _UUID
)


def looks_like_a_token(folded: bytes) -> bool:
    """For a value whose name or neighbour only suggests a secret, since a "token" is also a word or a coin."""
    is_one_word = len(folded) >= 16 and len(folded.split(maxsplit=1)) == 1
    return is_one_word and not _NOT_A_TOKEN.match(folded) and _MIXED_RUN.search(folded) is not None


def in_urls(folded: bytes) -> Iterator[Span]:
    return (found.span(1) for found in _IN_URL.finditer(folded))


def in_headers(folded: bytes) -> Iterator[Span]:
    """All the cookies of a header, and what follows the scheme in `Authorization`."""
    for cookies in _COOKIE_HEADER.finditer(folded):
        yield cookies.span(1)
    for found in _AUTHORIZATION_HEADER.finditer(folded):
        # A payment's or an insurer's authorization is an ordinary id, and is often a UUID.
        other = found["other"]
        if not other or (looks_like_a_token(other) and not re.fullmatch(_UUID, other)):
            yield found.span(found.lastgroup or 0)


def after_words(folded: bytes) -> Iterator[Span]:
    """A key of an unknown shape, in prose such as "Incorrect API key provided: ..."."""
    for found in _AFTER_WORD.finditer(folded):
        before = folded[max(0, found.start() - 20) : found.start()]
        # The end of a field's name is left to the rules for names.
        if before[-1:].isalnum() or (before.endswith((b"_", b"-")) and not before.endswith(b"--")):
            continue
        if vocabulary.HARMLESS_TOKENS.isdisjoint(before.split()[-1:]) and looks_like_a_token(found["token"]):
            yield found.span("token")


def after_schemes(text: str, folded: bytes) -> Iterator[Span]:
    """What follows `Bearer` or `Basic`, but not in the "bearer bonds" or "basic coverage" of prose."""
    for found in _AFTER_SCHEME.finditer(folded):
        start, end = found.span("token")
        if _is_basic(text[start:end]) if found["basic"] else _is_bearer(folded, found):
            yield start, end


def _is_bearer(folded: bytes, found: re.Match[bytes]) -> bool:
    in_header = _AS_IN_HEADER.search(folded, max(0, found.start() - 16), found.start())
    return (_LETTER_AND_DIGIT if in_header else _LONG_TOKEN).match(found["token"]) is not None


def _is_basic(token: str) -> bool:
    try:
        decoded = binascii.a2b_base64(token, strict_mode=True).decode()
    except ValueError:
        return False
    return ":" in decoded and decoded.isprintable()
