"""Narrows the lists of turns and conversations by their scores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from django.db.models import Exists, OuterRef, Q, QuerySet

from apps.conversations.models import Alias
from apps.conversations.selectors import with_aliases
from apps.scores.meaning import stored_name
from apps.scores.models import Score
from apps.spaces.models import Space
from apps.turns.models import Turn

# Up to this many matches are named in the query. With more, the list finds a page of them by walking through time.
FEW = 2000
MOST_LISTED = 200


@dataclass(frozen=True)
class ScoreFilter:
    """A condition for `TurnFilter`. A turn matches by its own scores, and by those of its whole conversation."""

    name: str = ""
    label: str = ""
    below: float | None = None
    # "none" matches what has no such score.
    verdict: Literal["", "any", "bad", "not_bad", "none"] = ""
    # A score of one turn counts for its whole conversation. The condition then fits messages too.
    by_conversation: bool = False

    def __call__(self, space: Space) -> Q:
        scores = self._scores(space)
        if self.verdict == "none":
            return ~self._has_one_of(scores)
        return self._among_few(scores) or self._has_one_of(scores)

    def _scores(self, space: Space) -> QuerySet[Score]:
        named = {
            column: text for column, text in (("name", stored_name(self.name)), ("label", self.label)) if text
        }
        grade_ids = list(space.grades.filter(**named).values_list("id", flat=True))
        scores = Score.objects.filter(grade_id__in=grade_ids, replaced=False)
        if self.verdict in ("bad", "not_bad"):
            # SQLite uses its index for this form, and not for the plain `bad=True`.
            scores = scores.filter(bad__in=[self.verdict == "bad"])
        return scores if self.below is None else scores.filter(value__lt=self.below)

    def _among_few(self, scores: QuerySet[Score]) -> Q | None:
        judged = list(scores.values_list("turn_id", "conversation_id")[: FEW + 1])
        if len(judged) > FEW:
            return None
        row_ids = {row_id for row_id, _key in judged if row_id}
        keys = {key for _row_id, key in judged if key}
        if self.by_conversation:
            keys |= set(Turn.objects.filter(id__in=row_ids).values_list("conversation_id", flat=True))
            return Q(conversation_id__in=with_aliases(keys))
        inside = Turn.objects.filter(conversation_id__in=with_aliases(keys)).values_list("id", flat=True)
        row_ids.update(inside[: 5 * FEW + 1])
        return Q(id__in=row_ids) if len(row_ids) <= 5 * FEW else None

    def _has_one_of(self, scores: QuerySet[Score]) -> Q:
        def of_conversation(column: str) -> Q:
            own = Q(Exists(scores.filter(conversation_id=OuterRef(column))))
            if not self.by_conversation:
                return own
            return own | Q(Exists(scores.filter(turn__conversation_id=OuterRef(column))))

        found = under_any_alias(of_conversation)
        return found if self.by_conversation else Q(Exists(scores.filter(turn_id=OuterRef("id")))) | found


def under_any_alias(holds_for: Callable[[str], Q]) -> Q:
    """`holds_for` takes the column that has a conversation's key."""
    found = holds_for("conversation_id")
    for own, other in ("conversation_id", "alias_key"), ("alias_key", "conversation_id"):
        found |= Q(Exists(Alias.objects.filter(holds_for(other), Q((own, OuterRef("conversation_id"))))))
    return found


def score_names(space: Space) -> list[str]:
    """The names that were used most recently, in the order of the alphabet."""
    recent = space.grades.order_by("-last_used_on", "id").values_list("name", flat=True)
    return sorted(list(dict.fromkeys(recent))[:MOST_LISTED], key=str.casefold)
