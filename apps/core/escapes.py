"""Decodes the escapes that tools put in text: those of URLs, JSON, HTML, Markdown and mail.

The search index is built from what this decodes. After a change, raise `search.segments.FORMAT`.
"""

import html
import quopri
import re
import unicodedata
from collections.abc import Iterator
from urllib.parse import unquote

# A URL inside JSON inside a JSON string is three deep.
DEEPEST = 5
ESCAPE = re.compile(
    # The first line only saves time: it lists the characters with which an escape can begin.
    r"(?=[%\\&+=_?\x1b\u00a0\u00ad\u2002-\u2212\ufeff-\uff5e])(?:"
    r"(?P<percent>%[0-7][0-9a-f]|%[c-f][0-9a-f](?:%[89ab][0-9a-f]){1,3})"
    r"|\\(?:u(?P<code>[0-9a-f]{4})|x(?P<byte>[0-9a-f]{2}))"
    # JSON's short escapes, and the backslash that Markdown puts before punctuation.
    r"|\\(?:(?P<space>(?-i:[bfnrt]))|(?P<punctuation>[!-/:-@\[-`{-~]))"
    r"|(?P<entity>&(?:#[0-9]{1,7}|#x[0-9a-f]{1,6}|[a-z]{2,10});)"
    # A form writes a space as a plus sign. Before an encoded @, a real plus sign would be encoded too.
    r"|(?P<plus>\+(?=[\w.+-]{1,64}%40))"
    # A mail header's encoded word, which ends in `?=`, writes a space as an underscore.
    r"|(?P<header>(?:=[0-9a-f]{2}|_)(?=[^\s?]{0,200}+\?=))"
    # Its ending goes too, so that the next round does not decode the word again.
    r"|(?P<header_end>\?=)"
    # The line break of quoted-printable mail, a terminal's colours, and the marks that come with a pasted number.
    r"|(?P<invisible>=\r?\n|\x1b\[[0-9;]{0,20}m|[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff])"
    r"|(?P<dash>[\u2010-\u2015\u2212])"
    r"|[\u00a0\u2002-\u200a\u202f\uff01-\uff5e])",
    re.IGNORECASE,
)


def unescaped(escape: re.Match[str]) -> str:
    written = escape[0]
    match escape.lastgroup:
        case "percent":
            return unquote(written)
        case "code" | "byte":
            return chr(int(written[2:], 16))
        case "space":
            return "\r" if written == r"\r" else "\n"
        case "punctuation":
            return written[1]
        case "entity":
            return html.unescape(written)
        case "plus" | "header_end":
            return " "
        case "header":
            return quopri.decodestring(written.encode(), header=True).decode("ascii", "replace")
        case "invisible":
            return ""
        case "dash":
            return "-"
    return unicodedata.normalize("NFKC", written)


def decodings(text: str) -> Iterator[str]:
    """Yields the text after each round of decoding that changes it."""
    # This takes one more round than a string does, since stored JSON has escapes of its own.
    for _ in range(DEEPEST + 1):
        if text == (text := ESCAPE.sub(unescaped, text)):
            return
        yield text
