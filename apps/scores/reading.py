"""Reads scores with their comments."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.db.models import F, Q, QuerySet

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.conversations.receipt_links import link_receipt
from apps.conversations.selectors import belonging_to, with_aliases
from apps.core.db.paging import Page, paginate
from apps.scores.filtering import FEW
from apps.scores.meaning import stored_name
from apps.scores.models import Score
from apps.scores.selectors import live_scores
from apps.spaces.models import Space
from apps.turns.models import Turn

NEWEST_FIRST = ("-created_at", "-id")


@dataclass(frozen=True)
class Wanted:
    """A member that is left empty matches every score."""

    turn_id: str | None = None
    # Matches the scores of the conversation, and those of its turns.
    conversation_key: UUID | None = None
    name: str | None = None
    bad: bool | None = None
    since: datetime | None = None
    until: datetime | None = None


def whole(scores: QuerySet[Score]) -> QuerySet[Score]:
    """Loads all that is shown of a score."""
    return scores.prefetch_related("grade__source", "comment", "turn")


def within_conversations(keys: Collection[UUID]) -> Q:
    """Matches the scores of these conversations and tasks, and of their turns."""
    turns = Turn.objects.filter(belonging_to(keys)).values("id")
    own, of_turns = (Score.objects.filter(one) for one in (Q(conversation_id__in=keys), Q(turn_id__in=turns)))
    # For an OR with a subquery, PostgreSQL reads the whole table.
    return Q(id__in=own.values("id").union(of_turns.values("id"), all=True))


def matching_scores(space: Space, wanted: Wanted) -> QuerySet[Score]:
    columns = {
        "sought_turn_id": wanted.turn_id,
        "created_at__gte": wanted.since,
        "created_at__lt": wanted.until,
    }
    scores = live_scores(space).filter(**{name: cell for name, cell in columns.items() if cell is not None})
    if wanted.name or wanted.bad is not None:
        scores = _graded(space, scores, wanted)
    if wanted.conversation_key:
        scores = scores.filter(within_conversations(with_aliases([wanted.conversation_key])))
    return scores


def _graded(space: Space, scores: QuerySet[Score], wanted: Wanted) -> QuerySet[Score]:
    grades = space.grades.filter(name=stored_name(wanted.name)) if wanted.name else space.grades.all()
    grade_ids = list(grades.values_list("id", flat=True))
    verdicts = [True, False] if wanted.bad is None else [wanted.bad]
    few = Score.objects.filter(grade_id__in=grade_ids, bad__in=verdicts).values_list("id", flat=True)[
        : FEW + 1
    ]
    if len(few) <= FEW:
        return scores.filter(id__in=list(few))
    # Adding zero keeps the database off the index of grades, which would make it sort them all.
    return scores.alias(unindexed=F("grade_id") + 0).filter(unindexed__in=grade_ids, bad__in=verdicts)


def read_scores(space: Space, wanted: Wanted, cursor: str | None, limit: int, *, actor: Actor) -> Page[Score]:
    page = paginate(whole(matching_scores(space, wanted)), NEWEST_FIRST, cursor, limit)
    _record_read(space, page.items, actor)
    return page


@transaction.atomic
def _record_read(space: Space, scores: Sequence[Score], actor: Actor) -> None:
    ids = [str(score.id) for score in scores]
    receipt = write_receipt(
        space.id, "scores.read", kind=Receipt.Kind.QUALITY, actor=actor, target="scores", item_ids=ids
    )
    turns = [score.turn for score in scores if score.turn]
    keys = [key for turn in turns for key in (turn.conversation_id, turn.task_id)]
    link_receipt(receipt, [*keys, *(score.conversation_id for score in scores)])
