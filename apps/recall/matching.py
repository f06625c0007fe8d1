"""Ranks one customer's events by the words that they share with a query. It knows no synonyms."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from apps.recall.release import Verdict
from apps.recall.wording import label_of, text_of
from apps.spaces.models import Source

# In English, Portuguese and Spanish.
_COMMON_WORDS = (
    "a about an and are as at be did do for from had has have how i in is it me my of on or that the this to was we",
    "what when where with you your",
    "com como da das de dos e ela ele em eu foi meu minha na nao no o onde os para por que se sobre um uma",
    "al con del donde el en es fue la las lo los mi un una y",
)
_COMMON = frozenset(" ".join(_COMMON_WORDS).split())
_ACCENTS = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"[^\W_]+")
# Thai, Chinese, Japanese and Korean do not put a space before every word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af"
_SHORTEST_STEM = 5
_LONGEST_LEAD = 80


def best_matches(
    query: str, candidates: Sequence[Verdict], reader: Source, length: int
) -> list[tuple[Verdict, int]]:
    """Those that have any word of the query, each with where an excerpt of `length` should start.

    Rarer words count for more. `candidates` come newest first, and so do equal matches.
    """
    words = set(_WORD.findall(_folded(query)))
    if not (patterns := sorted({_pattern(word) for word in words - _COMMON or words}, key=len, reverse=True)):
        return []
    finder = re.compile("|".join(f"({pattern})" for pattern in patterns))
    matches = []
    for verdict in candidates:
        text = text_of(verdict.event, reader)
        in_text = list(finder.finditer(_folded(text)))
        in_label = (
            finder.finditer(_folded(label_of(verdict.event))) if verdict.event.kind != "message" else ()
        )
        if found := {hit.lastindex for hit in (*in_text, *in_label)}:
            is_far = in_text and len(text) > length and in_text[0].end() > length // 2
            matches.append(
                (
                    verdict,
                    max(0, in_text[0].start() - min(_LONGEST_LEAD, length // 4)) if is_far else 0,
                    found,
                )
            )
    frequency = Counter(word for _verdict, _start, found in matches for word in found)
    weight = {word: math.log(1 + len(candidates) / count) for word, count in frequency.items()}
    matches.sort(key=lambda match: -math.fsum(weight[word] for word in match[2]))
    return [(verdict, start) for verdict, start, _found in matches]


def _pattern(word: str) -> str:
    """A number matches only whole. A word also matches with another ending: `credited` finds `credit`."""
    if re.search(f"[{_UNSPACED}]", word):
        return word
    at_start = rf"(?<![^\W_{_UNSPACED}])"
    if not word.isalpha() or len(word) < 4:
        return rf"{at_start}{word}s?(?![^\W_{_UNSPACED}])"
    return at_start + word.removesuffix("s")[: max(_SHORTEST_STEM, len(word) - 3)]


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text.casefold())))
