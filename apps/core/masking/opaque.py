"""Finds the encoded files and ids in a text, so that no rule mistakes a part of one for a secret.

A few megabytes of base64 hold almost any short word by chance, and one changed byte ruins the file.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain

from apps.core.masking import shapes
from apps.core.masking.shapes import Span

# Where encoders wrap their lines.
_USUAL_WIDTHS = (60, 64, 72, 76)
_RUN = re.compile(rb"[\w+/-]{24,}+={0,2}")
# A file on one line, in base64 or hex, or in base64url. A path that ends in a key mixes the two alphabets.
_ALPHABETS = (re.compile(rb"[A-Za-z0-9+/]{200,}+={0,2}"), re.compile(rb"[\w-]{200,}+={0,2}"))
_LINE_BREAK = re.compile(rb"[ \r]{0,4}\n[ \t>]{0,16}| ")
_LAST_LINE = re.compile(rb"[ \r]{0,4}\n[ \t>]{0,16}[\w+/-]++={0,2}(?=[ \r]*(?:\n|\Z)|[\"'<\\])")
_DATA_URL = re.compile(rb";base64,[\w+/-]++={0,2}")
_CHANGE_OF_CLASS = re.compile(rb"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")
_IDS = re.compile(
    # A UUID, a line of a hex dump, and the 44 digits of a Brazilian invoice's key or the 48 of a utility bill.
    rb"(?<![A-Za-z0-9])(?:[0-9A-Fa-f]{8}(?:(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}|:(?: [0-9a-f]{4}){4,8})"
    rb"|(?<!\d[ .-])(?:8\d{3}[ .])?(?:\d{4}[ .]){10}\d{4}(?![ .-]?\d)"
    rb"|(?P<iban>[A-Z]{2}\d\d(?: [A-Z\d]{4}){3,7}(?: [A-Z\d]{1,3})?))(?![A-Za-z0-9])"
)


class OpaqueParts:
    """The opaque parts of `text`, which has one byte for each character and its original case."""

    def __init__(self, text: bytes) -> None:
        # Printed JSON escapes line breaks and slashes. The replacements keep every position.
        text = text.replace(b"\\/", b"//").replace(b"\\n", b" \n").replace(b"\\r", b" \r")
        # So do these, for a file that was posted in a form.
        text = text.replace(b"%2B", b"+++").replace(b"%2F", b"///")
        self._files: list[Span] = []
        self._others = [found.span() for found in chain(_DATA_URL.finditer(text), _ids(text))]
        for lines in _blocks(text):
            self._add(text, lines)
        self._files.sort()
        # A stretch of one alphabet can lie within a file of the other.
        self._furthest_ends = list(accumulate((end for _start, end in self._files), max))

    def _add(self, text: bytes, lines: list[Span]) -> None:
        (start, first_end), end = lines[0], lines[-1][1]
        is_wide = first_end - start >= min(_USUAL_WIDTHS)
        last_line = _LAST_LINE.match(text, end) if is_wide else None
        whole = start, last_line.end() if last_line and not _is_a_key(last_line[0]) else end
        # Keys that are listed one to a line also have equal lengths.
        if len(lines) > 1 and is_wide and not _is_a_key(text[start:first_end]):
            files = [whole]
        else:
            files = [run.span() for kind in _ALPHABETS for run in kind.finditer(text, start, end)]
        self._files += files
        # A run that is too short for a file is opaque if it looks random, and not if it is made of words.
        if files or len(_CHANGE_OF_CLASS.findall(text, start, end)) * 4 >= end - start:
            self._others.append(
                whole if len(lines) > 1 or first_end - start in _USUAL_WIDTHS else (start, end)
            )

    def is_inside_a_file(self, position: int) -> bool:
        """A long key is a run like a file's, so the first few characters of a run do not count."""
        index = bisect_right(self._files, (position - 8, 0))
        return index > 0 and position < self._furthest_ends[index - 1]

    def blanked(self, folded: bytes) -> bytes:
        """The same text with meaningless letters and digits in place of each opaque part."""
        blank = bytearray(folded)
        for start, end in self._others:
            blank[start:end] = (b"x0" * ((end - start) // 2 + 1))[: end - start]
        return bytes(blank)


def _is_a_key(line: bytes) -> bool:
    line = line.lstrip()
    return (0, len(line)) in shapes.find(line)


def _blocks(text: bytes) -> Iterator[list[Span]]:
    """Long runs, grouped where they follow each other as lines of one width."""
    lines: list[Span] = []
    for run in _RUN.finditer(text):
        start, end = run.span()
        if lines and not (
            end - start == lines[0][1] - lines[0][0] and _LINE_BREAK.fullmatch(text, lines[-1][1], start)
        ):
            yield lines
            lines = []
        lines.append((start, end))
    if lines:
        yield lines


def _ids(text: bytes) -> Iterator[re.Match[bytes]]:
    return (found for found in _IDS.finditer(text) if not found["iban"] or _is_iban(found["iban"].decode()))


def _is_iban(printed: str) -> bool:
    characters = printed.replace(" ", "")
    return int("".join(str(int(one, 36)) for one in characters[4:] + characters[:4])) % 97 == 1
