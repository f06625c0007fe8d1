"""The scores that the page of a turn or a conversation shows. That page's receipt covers their comments."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from apps.conversations.selectors import with_aliases
from apps.scores.reading import whole, within_conversations
from apps.scores.selectors import live_scores
from apps.spaces.models import Space
from apps.turns.models import Turn

MOST_SHOWN = 50


def turn_panel(space: Space, turn: Turn) -> dict[str, Any]:
    """Its own scores, and those of its whole conversation."""
    judging = Q(turn=turn) | Q(conversation_id__in=with_aliases([turn.conversation_id]))
    return _panel(space, judging, [turn.cohort.source_id])


def conversation_panel(space: Space, key: UUID, turns: QuerySet[Turn]) -> dict[str, Any]:
    source_ids = turns.order_by().values_list("cohort__source_id", flat=True).distinct()
    return _panel(space, within_conversations(with_aliases([key])), source_ids)


def _panel(space: Space, judging: Q, source_ids: Iterable[UUID]) -> dict[str, Any]:
    # This sorts in Python, or the database might walk through all of the space's scores by time.
    found = sorted(live_scores(space).filter(judging).values_list("replaced", "created_at", "id"), key=_order)
    shown = whole(space.scores.filter(id__in=[score_id for *_, score_id in found[:MOST_SHOWN]]))
    return {
        "scores": sorted(shown, key=lambda score: _order((score.replaced, score.created_at, score.id))),
        "left_out": max(0, len(found) - MOST_SHOWN),
        "takes_comment": all(space.recording.mode_of(source_id) != "hash_only" for source_id in source_ids),
    }


def _order(row: tuple[Any, ...]) -> tuple[bool, float]:
    """The current scores come first, and then the newest."""
    return row[0], -row[1].timestamp()
