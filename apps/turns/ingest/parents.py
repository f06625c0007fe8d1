"""The rows that a turn's row points to: its conversation, its task and its cohort."""

from collections.abc import Collection

from apps.conversations.services import ensure_conversations
from apps.core.db import bulk
from apps.spaces.models import Space
from apps.turns.ingest.preparation import Prepared
from apps.turns.models import Cohort


def ensure_parents(space: Space, turns: Collection[Prepared]) -> None:
    """Needs the space's content lock."""
    ensure_conversations(space, (turn.anchor for turn in turns))
    bulk.insert_new(Cohort, [cohort._asdict() for cohort in sorted({turn.cohort for turn in turns})])
