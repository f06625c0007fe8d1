"""The texts that stored JSON can be read as: as it is written, and with its escapes decoded."""

import json
import re

from apps.core.escapes import ESCAPE, decodings

# Most JSON has no escape but those of quotes and line breaks, and can skip the decoding. These are the signs of
# any other, each after a byte that is much quicker to look for than the pattern.
_SIGNS_OF_ESCAPES = [
    (ord(byte), re.compile(pattern))
    for byte, pattern in [
        (b"\\", rb'\\(?:[^"nrt\\]|\\[^"\\])'),
        (b"%", rb"%[0-9A-Fa-f]{2}"),
        (b"&", rb"&#?\w{1,10};"),
        (b"=", rb"=(?:\\[rn]|(?<=\?=))"),
        # Invisible and full-width characters.
        (b"\xc2", rb"\xc2\xad"),
        (b"\xe2", rb"\xe2(?:\x80[\x8b-\x8f\xaa-\xae]|\x81[\xa0-\xa9])"),
        (b"\xef", rb"\xef[\xbb-\xbd]"),
    ]
]
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
# No escape reaches across this, so that strings can be decoded together.
_BETWEEN_STRINGS = ' " '


def readings(stored: bytes) -> list[bytes]:
    """The JSON with its strings as they were sent, then the strings that have escapes after each round of
    decoding. All are UTF-8.
    """
    if any(byte in stored and sign.search(stored) for byte, sign in _SIGNS_OF_ESCAPES):
        return _decoded(stored.decode())
    if b"\\" in stored:
        for escape, plain in (b"\\n", b"\n"), (b"\\r", b"\r"), (b"\\t", b"\t"), (b'\\"', b'"'):
            stored = stored.replace(escape, plain)
    return [stored]


def _decoded(stored: str) -> list[bytes]:
    with_escapes: list[str] = []

    def as_sent(string: re.Match[str]) -> str:
        text = json.loads(string[0]) if "\\" in string[0] else string[0][1:-1]
        if ESCAPE.search(text):
            with_escapes.append(text)
        return f'"{text}"'

    plain = _STRING.sub(as_sent, stored)
    return [
        text.encode(errors="replace") for text in (plain, *decodings(_BETWEEN_STRINGS.join(with_escapes)))
    ]
