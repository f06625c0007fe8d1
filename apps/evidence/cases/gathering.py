"""Finds everything that the console knows about one conversation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import prefetch_related_objects
from django.utils.translation import gettext as _

from apps.audit.models import Receipt
from apps.conversations.items import StoredItem
from apps.conversations.models import Message
from apps.conversations.selectors import belonging_to, open_message, with_aliases
from apps.core.chunks import in_chunks
from apps.core.damage import Damage
from apps.core.errors import NotFound, TooLarge
from apps.evidence.parts import MESSAGES, PARTS, TURNS, Part
from apps.evidence.verification.records import REWRITTEN, judge
from apps.evidence.verification.report import Break
from apps.privacy.models import LegalHold
from apps.privacy.selectors import holds_on
from apps.spaces import documents
from apps.spaces.models import DocumentVersion, Space
from apps.turns.models import Turn
from apps.turns.queries.reading import OpenTurn, open_turn
from apps.turns.storage.retention import live_messages, live_turns

MOST_ITEMS = 10_000
MOST_VALUE_BYTES = 128 * 2**20
# The other documents change nothing about what is recorded, and a webhook's URL may hold a token.
DOCUMENT_TYPES = ("features", "recording")
# Processes' clocks may differ, so a read can be dated a little before the turn's arrival.
CLOCK_SKEW = timedelta(hours=1)


@dataclass(frozen=True)
class Material:
    keys: set[UUID]
    turns: list[OpenTurn]
    # For each part, the index entries of those that have one, by the key of the turn's or message's row.
    entries: dict[Part, dict[Any, Any]]
    messages: list[tuple[Message, StoredItem]]
    holds: list[LegalHold]
    versions: list[DocumentVersion]
    first_arrival: datetime
    # What failed the console's own check. Whatever of it can still be read is in the lists above.
    damaged: list[Break]


def gather(space: Space, conversation_key: UUID) -> Material:
    keys = with_aliases([conversation_key])
    turns = live_turns(space).filter(belonging_to(keys))
    messages = live_messages(space).filter(belonging_to(keys))
    if any(rows[: MOST_ITEMS + 1].count() > MOST_ITEMS for rows in (turns, messages)):
        raise TooLarge(_("A case file holds at most 10,000 turns and 10,000 messages."))

    damaged_turns, damaged_messages = Damage[Turn](), Damage[Message]()
    opened, size = [], 0
    # A join would silently leave out a turn whose cohort or conversation is gone.
    whole_turns = turns.select_related("body").prefetch_related("cohort", "conversation", "task")
    in_order = whole_turns.order_by("started_at", "id").iterator(chunk_size=50)
    for _turn, item in damaged_turns.readable(in_order, partial(open_turn, space)):
        opened.append(item)
        size += sum(map(len, item.contents.values()))
        if size > MOST_VALUE_BYTES:
            raise TooLarge(_("A case file holds at most 128 MiB of values."))
    said = list(damaged_messages.readable(messages.order_by("occurred_at", "arrived_at"), open_message))
    rows: dict[Part, list[Any]] = {
        TURNS: [item.turn for item in opened] + damaged_turns.rows,
        MESSAGES: [message for message, _item in said] + damaged_messages.rows,
    }
    arrivals = [row.arrived_at for part in PARTS for row in rows[part]]
    if not arrivals:
        raise NotFound(_("This conversation has expired, or was never recorded."))

    entries = {part: part.model.objects.in_bulk([row.pk for row in rows[part]]) for part in PARTS}
    prefetch_related_objects(list(entries[TURNS].values()), "cohort")
    unindexed = [turn for turn in rows[TURNS] if turn.kept_at and turn.id not in entries[TURNS]]
    return Material(
        keys=keys,
        turns=opened,
        entries=entries,
        damaged=[
            *(Break("index_row_missing", turn_id=turn.turn_id) for turn in unindexed),
            *_breaks(space, TURNS, entries[TURNS], damaged_turns.rows),
            *_breaks(space, MESSAGES, entries[MESSAGES], damaged_messages.rows),
        ],
        messages=said,
        holds=holds_on(space, conversation_key, with_released=True),
        versions=[
            version for kind in DOCUMENT_TYPES for version in _in_force_since(space, kind, min(arrivals))
        ],
        first_arrival=min(arrivals),
    )


def _breaks(space: Space, part: Part, entries: dict[Any, Any], unreadable: Sequence[Any]) -> Iterator[Break]:
    """A seal proves a record, but not the columns beside it, so the export runs the check that `verify` does."""
    for chunk in in_chunks(entries.values(), 500):
        for key, verdict in judge(space.id, part, chunk).items():
            if verdict != REWRITTEN:
                yield Break.of(part, verdict, part.id_of(entries[key]))
    yield from (Break.of(part, "record_unreadable", str(row)) for row in unreadable if row.pk not in entries)


def _in_force_since(space: Space, document_type: str, since: datetime) -> list[DocumentVersion]:
    """Later versions count too, since they decide how long existing turns stay."""
    versions = space.document_versions.filter(type=document_type).order_by("version")
    defaults = DocumentVersion(
        type=document_type, version=0, body=documents.as_json(documents.parse(document_type, None))
    )
    return [versions.filter(created_at__lte=since).last() or defaults, *versions.filter(created_at__gt=since)]


def receipts_about(space: Space, material: Material) -> list[Receipt]:
    """Finds the receipts of its reads, promotions, rewrites and holds, and the proposal and approval of each document."""
    turns = [item.turn for item in material.turns]
    targets = [f"turn:{turn.turn_id}" for turn in turns]
    targets += [f"message:{key}" for key in material.entries[MESSAGES]]
    targets += [f"diff:{version.diff_id}" for version in material.versions if version.version]
    chain = Receipt.objects.filter(chain_id=space.id)
    # These are separate queries, so that each is read from its own index.
    seqs = set(chain.filter(conversation_key__in=material.keys).values_list("seq", flat=True))
    seqs.update(chain.filter(target__in=targets).values_list("seq", flat=True))
    hold_ids = [str(hold.id) for hold in material.holds]
    of_holds = chain.filter(
        action__in=("legal_hold.created", "legal_hold.released"), detail__hold_id__in=hold_ids
    )
    seqs.update(of_holds.values_list("seq", flat=True))

    # A search, an export or a promotion by id names turns only in its list of items.
    turn_ids = {turn.turn_id for turn in turns}
    since = chain.filter(at__gte=material.first_arrival - CLOCK_SKEW)
    since = since.exclude(action__in=[f"{part.name}.deleted" for part in PARTS])
    since = since.exclude(target__startswith="turn:").exclude(item_ids=[])
    lists = since.values_list("seq", "item_ids").iterator(chunk_size=200)
    seqs.update(seq for seq, item_ids in lists if not turn_ids.isdisjoint(item_ids))
    return [
        receipt
        for chunk in in_chunks(sorted(seqs))
        for receipt in chain.filter(seq__in=chunk).order_by("seq")
    ]
