"""Which scores can be read. Every read starts from `live_scores`."""

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.conversations.selectors import held_keys
from apps.scores.models import Score
from apps.spaces.documents import SHORT_TIER
from apps.spaces.models import Space
from apps.turns.storage.retention import conversation_is_kept, live_turns, message_life


def live_scores(space: Space) -> QuerySet[Score]:
    """A turn's score lasts as long as the turn, and a conversation's as long as a message would."""
    of_live_turn = Exists(live_turns(space).filter(id=OuterRef("turn_id")))
    return space.scores.filter(of_live_turn | _stays_without_a_turn(space))


def expired_scores(space: Space) -> QuerySet[Score]:
    """Leaves out the scores of turns, which are deleted with those turns."""
    return space.scores.filter(turn=None).exclude(_stays_without_a_turn(space))


def is_held_score(path: str = "") -> Q:
    """Matches the scores under a legal hold. From another table, `path` leads to the score."""
    owners = ("conversation", "turn__conversation", "turn__task")
    return Q(*((f"{path}{owner}__held", True) for owner in owners), _connector=Q.OR)


def _stays_without_a_turn(space: Space) -> Q:
    now = timezone.now()
    may_still_come = Q(turn=None, conversation=None, created_at__gt=now - SHORT_TIER)
    conversation_stays = (
        Q(created_at__gt=now - message_life(space))
        | Q(conversation_id__in=held_keys(space))
        | conversation_is_kept(space.recording, now)
    )
    return may_still_come | Q(conversation__isnull=False) & conversation_stays
