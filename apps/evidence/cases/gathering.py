"""Finds everything that the console knows about one conversation."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from django.utils.translation import gettext as _

from apps.audit.models import Receipt
from apps.conversations.items import StoredItem
from apps.conversations.models import Message
from apps.conversations.selectors import belonging_to, open_message, with_aliases
from apps.core.chunks import in_chunks
from apps.core.errors import NotFound, TooLarge
from apps.privacy.holds import target_of
from apps.privacy.models import LegalHold
from apps.privacy.selectors import holds_on
from apps.spaces import documents
from apps.spaces.models import DocumentVersion, Space
from apps.turns.models import IndexEntry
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
    # By the row id of the turn, for those that are kept.
    entries: dict[int, IndexEntry]
    messages: list[tuple[Message, StoredItem]]
    holds: list[LegalHold]
    versions: list[DocumentVersion]
    first_arrival: datetime


def gather(space: Space, conversation_key: UUID) -> Material:
    keys = with_aliases([conversation_key])
    turns = live_turns(space).filter(belonging_to(keys))
    messages = live_messages(space).filter(belonging_to(keys))
    if any(rows[: MOST_ITEMS + 1].count() > MOST_ITEMS for rows in (turns, messages)):
        raise TooLarge(_("A case file holds at most 10,000 turns and 10,000 messages."))

    opened, size = [], 0
    whole_turns = turns.select_related("cohort__source", "conversation", "task", "body")
    for turn in whole_turns.order_by("started_at", "id").iterator(chunk_size=20):
        opened.append(open_turn(space, turn))
        size += sum(map(len, opened[-1].contents.values()))
        if size > MOST_VALUE_BYTES:
            raise TooLarge(_("A case file holds at most 128 MiB of values."))
    said = [(message, open_message(message)) for message in messages.order_by("occurred_at", "arrived_at")]
    arrivals = [item.turn.arrived_at for item in opened] + [message.arrived_at for message, _item in said]
    if not arrivals:
        raise NotFound(_("This conversation has expired, or was never recorded."))

    entries = IndexEntry.objects.filter(row_id__in=[item.turn.id for item in opened]).select_related("cohort")
    return Material(
        keys=keys,
        turns=opened,
        entries={entry.row_id: entry for entry in entries},
        messages=said,
        holds=holds_on(space, conversation_key, with_released=True),
        versions=[
            version for kind in DOCUMENT_TYPES for version in _in_force_since(space, kind, min(arrivals))
        ],
        first_arrival=min(arrivals),
    )


def _in_force_since(space: Space, document_type: str, since: datetime) -> list[DocumentVersion]:
    """Later versions count too, since they decide how long existing turns stay."""
    versions = space.document_versions.filter(type=document_type).order_by("version")
    defaults = DocumentVersion(
        type=document_type, version=0, body=documents.as_json(documents.parse(document_type, None))
    )
    return [versions.filter(created_at__lte=since).last() or defaults, *versions.filter(created_at__gt=since)]


def receipts_about(space: Space, material: Material) -> list[Receipt]:
    """Its reads, promotions and rewrites, its holds, and the proposal and approval of each document."""
    turns = [item.turn for item in material.turns]
    targets = [f"turn:{turn.turn_id}" for turn in turns]
    targets += [f"diff:{version.diff_id}" for version in material.versions if version.version]
    chain = Receipt.objects.filter(chain_id=space.id)
    # Apart, so that each is read from its own index.
    seqs = set(chain.filter(conversation_key__in=material.keys).values_list("seq", flat=True))
    seqs.update(chain.filter(target__in=targets).values_list("seq", flat=True))
    hold_ids = [str(hold.id) for hold in material.holds]
    of_holds = chain.filter(
        target__in={str(target_of(hold)) for hold in material.holds}, detail__hold_id__in=hold_ids
    )
    seqs.update(of_holds.values_list("seq", flat=True))

    # A search, an export or a promotion by id names turns only in its list of items.
    turn_ids = {turn.turn_id for turn in turns}
    since = chain.filter(at__gte=material.first_arrival - CLOCK_SKEW).exclude(action="turns.deleted")
    since = since.exclude(target__startswith="turn:").exclude(item_ids=[])
    lists = since.values_list("seq", "item_ids").iterator(chunk_size=200)
    seqs.update(seq for seq, item_ids in lists if not turn_ids.isdisjoint(item_ids))
    return [
        receipt
        for chunk in in_chunks(sorted(seqs))
        for receipt in chain.filter(seq__in=chunk).order_by("seq")
    ]
