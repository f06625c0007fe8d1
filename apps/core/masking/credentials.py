"""Finds credentials by their own form: in a URL, or as an `Authorization` header carries them."""

import binascii
import re
from collections.abc import Iterator

_IN_URL = re.compile(rb"://(?<=[a-z0-9]://)([^\s/:@\"]{0,256}:(?!\d{2,5}\?\w{1,64}=)[^\s/\"]{1,1024})(?=@)")
_AFTER_SCHEME = re.compile(rb"b(?:earer|(?P<basic>asic)) (?P<token>[\w.~+/-]{5,}[\w~+/-]=*)")
_LETTER_AND_DIGIT = re.compile(rb"(?=.*[a-z]).*\d|.{24}")
_AS_IN_HEADER = re.compile(rb"(?:\A|[\"'`:=]|authorization) ?\Z")
# Anywhere else, a token must be longer than the "3-piece" of a ring bearer's suit.
_LONG_TOKEN = re.compile(rb"(?=.{16})(?=.*[a-z]).*\d|.{32}")


def in_urls(folded: bytes) -> Iterator[tuple[int, int]]:
    return (found.span(1) for found in _IN_URL.finditer(folded))


def after_schemes(text: str, folded: bytes) -> Iterator[tuple[int, int]]:
    """Not the "bearer bonds" or "basic coverage" of prose."""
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
