"""Which terms of the search index a row must have if it mentions a handle.

This follows from what `patterns` match, and `tests/privacy/test_index_terms.py` compares the two.
"""

import re

from apps.privacy.erasure.patterns import Pattern
from apps.privacy.erasure.spellings import Spelling
from apps.search.folding import fold
from apps.search.terms import NUMBER_DIGITS, SHORTEST_DECODED, Term, ending_of, number_of, words_of

# A longer handle is rare enough with this many of its words.
_MOST_WORDS = 6
_LONG_NUMBER = re.compile(f"[0-9]{{{NUMBER_DIGITS},}}")
# Whole words of ASCII, such as the `silva@example.com` of `joão.silva@example.com`.
_ASCII_STRETCH = re.compile(r"(?:^|(?<=[ -/:-@_]))[ -~]+(?:$|(?=[ -/:-@_]))")


def index_terms(spelling: Spelling) -> list[list[Term]]:
    """A row that has the handle has all the terms of one of these lists.

    An empty list stands for every row. That is the answer for the few handles that the index cannot narrow.
    """
    return [
        terms for pattern in spelling.patterns for form in pattern.forms for terms in _of_form(pattern, form)
    ]


def _of_form(pattern: Pattern, form: str) -> list[list[Term]]:
    if not form.isascii():
        form = max(_ASCII_STRETCH.findall(form), key=len, default="")
        if len(form) < SHORTEST_DECODED:
            return [[]]
    if (pattern.has_gaps or form.isdigit()) and (digits := _LONG_NUMBER.search(form)):
        return [[number_of(digits[0].encode())]]
    if pattern.has_gaps:
        return [[]]
    folded = fold(form.encode())
    words = words_of(folded)[:_MOST_WORDS]
    # In base64, the bytes before the handle can run into its first word.
    return [words, [ending_of(word) if folded.startswith(word.text) else word for word in words]]
