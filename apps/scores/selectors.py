"""Which scores can be read. Every read starts from `live_scores`."""

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from apps.conversations.selectors import held_keys
from apps.scores.models import Score
from apps.spaces.documents import SHORT_TIER
from apps.spaces.models import Space
from apps.turns.storage.retention import conversation_is_kept, live_turns


def live_scores(space: Space) -> QuerySet[Score]:
    """A turn's score lasts as long as the turn. Any other lasts as a message does."""
    of_live_turn = Exists(live_turns(space).filter(id=OuterRef("turn_id")))
    is_recent = Q(created_at__gt=timezone.now() - SHORT_TIER)
    return space.scores.filter(of_live_turn | Q(turn=None) & (is_recent | _conversation_stays(space)))


def expired_scores(space: Space) -> QuerySet[Score]:
    """Leaves out the scores of turns, which are deleted with those turns."""
    old = space.scores.filter(turn=None, created_at__lte=timezone.now() - SHORT_TIER)
    return old.exclude(_conversation_stays(space))


def is_held_score(path: str = "") -> Q:
    """Matches the scores under a legal hold. From another table, `path` leads to the score."""
    owners = ("conversation", "turn__conversation", "turn__task")
    return Q(*((f"{path}{owner}__held", True) for owner in owners), _connector=Q.OR)


def _conversation_stays(space: Space) -> Q:
    is_held = Q(conversation_id__in=held_keys(space))
    return Q(conversation__isnull=False) & (is_held | conversation_is_kept(space.recording, timezone.now()))
