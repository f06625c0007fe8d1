"""The names that the console knows, and which scores it takes for bad."""

import re

from apps.scores.models import Score

FEEDBACK = "feedback"
OUTCOME = "conversation_outcome"
REVIEW = "review"
KNOWN_NAMES = (FEEDBACK, OUTCOME, REVIEW)

BAD_LABELS = frozenset(
    {
        *("bad", "negative", "thumbs_down", "down", "dislike"),
        *("fail", "failed", "failure", "incorrect", "wrong", "hallucinated", "toxic", "unsafe"),
        *("irrelevant", "not_relevant", "unhelpful", "not_helpful"),
        *("unresolved", "not_resolved", "abandoned"),
        *("ruim", "negativo", "falhou", "incorreto", "não_resolvido", "nao_resolvido", "abandonado"),
    }
)
_SEPARATORS = re.compile(r"[\s_-]+")
_BAD_SPELLINGS = {_SEPARATORS.sub("", label) for label in BAD_LABELS}


def stored_name(name: str) -> str:
    """Case matters, except in the names that the console knows."""
    return name.casefold() if name.casefold() in KNOWN_NAMES else name


def is_bad(name: str, value: float | None, label: str) -> bool:
    """A score does not say what its scale is, so a low value proves nothing. A negative one does."""
    is_negative = value is not None and value < 0
    if not label:
        return is_negative
    # The emoji often comes with a skin tone.
    says_bad = "👎" in label or _SEPARATORS.sub("", label.casefold()) in _BAD_SPELLINGS
    return says_bad or (name == FEEDBACK and is_negative)


def is_thumbs_down(score: Score) -> bool:
    """Only a customer's or a colleague's verdict keeps a turn. An evaluator may fail thousands of them."""
    return score.bad and not score.replaced and (score.grade.name == FEEDBACK or bool(score.given_by))
