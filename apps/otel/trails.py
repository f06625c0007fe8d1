"""A trail is a row that maps something that spans share, such as a trace id, to the turns made from them.

Each trace has a trail. Locking its row lets one request at a time work on that trace. The trail also holds the
trace's spans that have no turn to be stored in yet, such as a web request's that arrived before the agent's.

Other trails join spans across traces. They are named after a customer's question or a model's response.
"""

from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta
from uuid import UUID

import msgspec
from django.utils import timezone

from apps.core.chunks import in_chunks
from apps.core.crypto.vault import Vault
from apps.core.db import bulk
from apps.otel.models import Trail
from apps.otel.parts import Part, task_of
from apps.otel.unused import Cause
from apps.spaces.models import Source, Space

# A trail's life counts from its first span, or from the latest change to what it holds.
LIFETIME = timedelta(hours=6)
_SWEEP_BATCH = 2000
_TRACE = "trace "


class Lead(msgspec.Struct, omit_defaults=True):
    """What a trail holds."""

    turn_ids: list[str] = []
    waiting: list[Part] = []
    # By span id, where each waiting part was counted as unused.
    counted: dict[str, Cause] = {}


_decode = msgspec.json.Decoder(Lead).decode


def trace_trail(trace_id: str) -> str:
    return _TRACE + trace_id


def joining_trails(part: Part, *, detached: bool) -> Iterator[str]:
    """The names of the trails that a model call shares with calls in other traces."""
    if detached or part.is_lone_call:
        if part.response:
            yield f"response {part.response}"
        if part.conversation_id and part.talk and part.talk.answer:
            yield f"answer {part.talk.answer} {part.conversation_id}"
    if part.is_lone_call and (talk := part.talk) and (thread := part.conversation_id or talk.first_tool_call):
        # A call with one question and no history may be a sub-agent's.
        if talk.requests_tool or talk.follows_tool or talk.questions == 1:
            yield f"question {talk.question} {thread}"
        if part.conversation_id:
            yield from (f"question {words} {thread}" for words in talk.delegates)


class Trails:
    """The trails that one transaction has locked, by name."""

    def __init__(self, source: Source) -> None:
        self._source, self._vault = source, source.space.vault
        self._expires_at = timezone.now() + LIFETIME
        self._ids: dict[str, UUID] = {}
        # Those that an earlier request made.
        self.found: dict[str, Lead] = {}

    def lock(self, names: Collection[str]) -> list[Lead]:
        """Locks these trails, creating those that do not exist, and returns the leads of those that did."""
        ids = {name: _row_id(self._vault, self._source.id, name) for name in names if name not in self._ids}
        self._ids |= ids
        rows = [self._row(row_id) for row_id in sorted(ids.values())]
        made = {UUID(str(row_id)) for (row_id,) in bulk.insert_new(Trail, rows, returning=["id"])}
        earlier = {row_id: name for name, row_id in ids.items() if row_id not in made}
        leads = {}
        for chunk in in_chunks(sorted(earlier)):
            locked = Trail.objects.filter(id__in=chunk).order_by("id").select_for_update()
            for row_id, payload in locked.values_list("id", "payload"):
                leads[earlier[row_id]] = _open(self._vault, earlier[row_id], row_id, payload)
        self.found |= leads
        return list(leads.values())

    def save(self, leads: Mapping[str, Lead]) -> None:
        rows = []
        for name, lead in leads.items():
            if lead != (self.found.get(name) or _usual(name)):
                row_id = self._ids[name]
                payload = self._vault.encrypt(msgspec.json.encode(lead), f"trail:{row_id}")
                rows.append(self._row(row_id) | {"payload": payload})
        bulk.add_to(Trail, rows, key=["id"], latest=["source_id", "expires_at", "payload"])

    def _row(self, row_id: UUID) -> bulk.Row:
        return {"id": row_id, "source_id": self._source.id, "expires_at": self._expires_at}


def turn_ids_of_trace(space: Space, source_id: UUID | None, trace_id: str) -> list[str]:
    """Reads a trace's trail without locking it."""
    name = trace_trail(trace_id)
    trail = Trail.objects.filter(id=_row_id(space.vault, source_id, name)).first()
    return _open(space.vault, name, trail.id, trail.payload).turn_ids if trail else []


def _row_id(vault: Vault, source_id: UUID | None, name: str) -> UUID:
    return vault.keyed_hash("span trail", f"{source_id} {name}")


def _open(vault: Vault, name: str, row_id: UUID, payload: bytes | memoryview | None) -> Lead:
    return _decode(vault.decrypt(payload, f"trail:{row_id}")) if payload else _usual(name)


def _usual(name: str) -> Lead:
    return Lead([task_of(name.removeprefix(_TRACE))] if name.startswith(_TRACE) else [])


def delete_expired_trails() -> None:
    expired = Trail.objects.filter(expires_at__lt=timezone.now())
    while ids := list(expired.values_list("id", flat=True)[:_SWEEP_BATCH]):
        expired.filter(id__in=ids).delete()
