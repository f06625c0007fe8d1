"""Shows a person what a reader would see of one customer, and why the rest would be withheld."""

from datetime import datetime
from uuid import UUID

from msgspec import Struct

from apps.audit.actors import Actor
from apps.recall.packs import pack_of
from apps.recall.receipts import SIMULATED, record
from apps.recall.release import Ask, Level, Reason, Verdict, decide
from apps.recall.wording import channel_of, line_of
from apps.spaces.documents import Policy
from apps.spaces.models import Source, Space
from apps.spaces.selectors import live_keys
from apps.spaces.vocabulary import HIGHEST_CEILING, Audience
from apps.turns.storage.retention import live_messages

MOST_LISTED = 500
# Not even the person who simulates is shown the text of these.
_NEVER_QUOTED = ("erased", "other_people")


class SimulatedItem(Struct):
    id: UUID
    at: datetime
    kind: str
    source_id: UUID
    source: str
    channel: str | None
    # As the reader would get it.
    text: str | None
    # The purpose under which it is released, or else why it is withheld.
    purpose: str | None
    withheld: Reason | None
    in_pack: bool


class Simulation(Struct):
    verification: Level
    # The text of `POST /v1/context`. It is null when there would be no pack.
    pack: str | None
    released: int
    withheld: int
    # The newest 500.
    items: list[SimulatedItem]
    # What would stop this source from making some of the reads, whatever the policy says.
    obstacles: list[str]


def imagined_reader(space: Space, audience: Audience, purposes: list[str], vendor: str) -> Source:
    """A source that does not exist yet, and so has recorded nothing. It has its audience's highest ceiling."""
    ceiling = HIGHEST_CEILING.get(audience, "V3")
    return Source(
        space=space, audience=audience, purposes=purposes, vendor=vendor, verification_ceiling=ceiling
    )


def simulate(ask: Ask, policy: Policy, view: str, *, diff_id: UUID | None, actor: Actor) -> Simulation:
    """With no conversation, the level is taken as proved. With one, it is checked as in a real read."""
    reader = ask.reader
    decision = decide(ask, policy, as_if_proved=ask.place is None, with_older=True)
    pack = pack_of(decision, view)
    packed = {verdict.event.id for verdict in pack.items} if pack else set()
    listed = _unexpired(reader.space, decision.verdicts[:MOST_LISTED])
    items = [_item(verdict, reader, verdict.event.id in packed) for verdict in listed]
    shown = packed | {item.id for item in items if item.text}
    quoted = [verdict for verdict in decision.verdicts if verdict.event.id in shown]
    source_id = None if reader._state.adding else reader.id
    record(SIMULATED, decision, quoted, actor=actor, reader_id=source_id, diff_id=diff_id)
    released = len(decision.released)
    withheld = len(listed) + len(decision.verdicts[MOST_LISTED:]) - released
    obstacles = _obstacles(reader) if source_id else []
    return Simulation(decision.level, pack.text if pack else None, released, withheld, items, obstacles)


def _unexpired(space: Space, verdicts: list[Verdict]) -> list[Verdict]:
    """Nobody may read what has expired, even before the sweep has deleted it."""
    ids = [verdict.event.id for verdict in verdicts]
    live = set(live_messages(space).filter(id__in=ids).values_list("id", flat=True))
    return [verdict for verdict in verdicts if verdict.event.id in live]


def _item(verdict: Verdict, reader: Source, in_pack: bool) -> SimulatedItem:
    event, is_quoted = verdict.event, verdict.withheld not in _NEVER_QUOTED
    return SimulatedItem(
        event.id,
        event.at,
        event.kind,
        event.author.id,
        event.author.name,
        channel_of(event) if is_quoted else None,
        line_of(event, reader, 400) if is_quoted else None,
        verdict.purpose,
        verdict.withheld,
        in_pack,
    )


def _obstacles(reader: Source) -> list[str]:
    scopes = {scope for key in live_keys(reader.space).filter(source=reader) for scope in key.scopes}
    found = {
        "no_context_key": "context" not in scopes,
        "no_search_key": "search" not in scopes,
        "navigation_off": not reader.navigation_enabled,
    }
    return [name for name, applies in found.items() if applies]
