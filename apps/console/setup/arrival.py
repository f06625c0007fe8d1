"""What one agent has sent since it was given its newest key."""

from dataclasses import dataclass
from datetime import timedelta

from django.utils import timezone

from apps.spaces.models import Refusal, Source, Space
from apps.spaces.selectors import live_keys
from apps.turns.models import Turn
from apps.turns.queries.search import TurnFilter, search_turns

# Messages have no index by source, so only the space's latest ones are searched.
_LATELY = timedelta(minutes=5)


@dataclass(frozen=True)
class Arrival:
    source: Source
    turn: Turn | None = None
    refusal: Refusal | None = None
    has_messages: bool = False


def arrival_of(space: Space, source: Source) -> Arrival:
    key = live_keys(space).filter(source=source).order_by("created_at").last()
    # An agent that runs with an older key of the same source says nothing about this one.
    if not (key and key.last_used_at):
        return Arrival(source)
    for turn in search_turns(space, TurnFilter(source_id=source.id), limit=1).items:
        if turn.arrived_at >= key.created_at:
            return Arrival(source, turn)
    refusals = Refusal.objects.filter(source=source, last_at__gte=key.created_at)
    messages = space.messages.filter(
        source=source, arrived_at__gte=max(key.created_at, timezone.now() - _LATELY)
    )
    return Arrival(source, refusal=refusals.order_by("last_at").last(), has_messages=messages.exists())


def awaited(space: Space) -> Arrival | None:
    """The agent with the space's newest key, unless its turns already arrive: the visitor is then here for another."""
    key = live_keys(space).select_related("source").order_by("created_at").last()
    arrival = arrival_of(space, key.source) if key else None
    return None if arrival and arrival.turn else arrival
