"""Seals each UTC day once, oldest first, catching up on any that were missed."""

import hashlib
from datetime import date, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Exists, OuterRef
from django.utils import timezone

from apps.audit.models import Chain, receipt_leaf, receipt_mac
from apps.audit.selectors import receipts_on
from apps.audit.services import close_through, mark_sealed
from apps.conversations import storage
from apps.conversations.models import Message, MessageEntry
from apps.core.chunks import in_chunks
from apps.core.crypto import merkle
from apps.core.crypto.canonical import canonical
from apps.core.crypto.signing import sign
from apps.core.damage import readable
from apps.core.days import day_of, hashed_time, start_of
from apps.core.db import bulk
from apps.core.db.locks import lock
from apps.evidence.formats import SEAL_TYPE
from apps.evidence.models import Seal, SealLeaves
from apps.evidence.parts import PARTS, Part
from apps.evidence.selectors import seals_of
from apps.privacy.batches import candidates, locked_batch
from apps.spaces.models import Space
from apps.turns.storage.retention import kept_messages
from apps.webhooks import feed

ONE_DAY = timedelta(days=1)
# Each is decrypted while intake waits.
MESSAGES_AT_ONCE = 250


def seal_all() -> list[Seal]:
    """Returns the seals that this call made."""
    yesterday = day_of(timezone.now()) - ONE_DAY
    made = []
    for chain in Chain.objects.order_by("opened_on", "id"):
        day = chain.sealed_through + ONE_DAY if chain.sealed_through else chain.opened_on
        if day <= yesterday:
            close_through(chain.id, yesterday)
            if space := Space.objects.filter(id=chain.id).first():
                _index_messages(space, yesterday)
        while day <= yesterday:
            if seal := _seal_day(chain.id, day):
                made.append(seal)
            day += ONE_DAY
    return made


def _index_messages(space: Space, day: date) -> None:
    """Gives `day` the messages of kept conversations that had arrived by its end and are in no earlier seal.

    Intake cannot do this, since a conversation is often kept long after its messages came.
    """
    unindexed = ~Exists(MessageEntry.objects.filter(message_id=OuterRef("id")))
    due = kept_messages(space).filter(unindexed, arrived_at__lt=start_of(day + ONE_DAY))
    for ids in candidates(due, "arrived_at", MESSAGES_AT_ONCE):
        with locked_batch(space.id):
            if not _lock_unless_sealed(space.id, day):
                return
            messages = readable(Message.objects.filter(id__in=ids), partial(storage.record_digest, space))
            entries = [
                {
                    "message_id": message.id,
                    "space_id": space.id,
                    "day": day,
                    "digest": storage.index_digest(message),
                    "record_digest": record_digest,
                }
                for message, record_digest in messages
            ]
            bulk.insert_new(MessageEntry, entries)


def _lock_unless_sealed(chain_id: UUID, day: date) -> bool:
    """Waits for any other process that is sealing this chain. Returns whether the day still has no seal."""
    lock(f"seal:{chain_id}")
    return not seals_of(chain_id).filter(day=day).exists()


@transaction.atomic
def _seal_day(chain_id: UUID, day: date) -> Seal | None:
    if not _lock_unless_sealed(chain_id, day):
        return None
    facts: dict[str, Any] = {
        "type": SEAL_TYPE,
        "version": Seal.VERSION,
        "chain_id": str(chain_id),
        "day": day.isoformat(),
        "sealed_at": hashed_time(timezone.now()),
        "previous": seals_of(chain_id).filter(day=day - ONE_DAY).values_list("hash", flat=True).first(),
        "receipts": receipt_facts(chain_id, day),
        **{part.name: _store_leaves(chain_id, day, part) for part in PARTS},
    }
    if forged := _forged_receipts(chain_id, day):
        facts["forged_receipts"] = forged
    statement = canonical(facts)
    seal = Seal.objects.create(
        chain_id=chain_id,
        day=day,
        statement=statement.decode(),
        hash=hashlib.sha256(statement).hexdigest(),
        signature=sign(statement),
    )
    mark_sealed(chain_id, day)
    if space := Space.objects.filter(id=chain_id).first():
        feed.publish(space, "audit.root", [_event(seal)])
    return seal


def _store_leaves(chain_id: UUID, day: date, part: Part) -> dict[str, Any]:
    """Returns the count and the two roots, as the seal states them."""
    entries = part.entries(chain_id, day).order_by(*part.order)
    digests = entries.values_list("digest", "record_digest").iterator(chunk_size=SealLeaves.PER_ROW)
    index_tree, record_tree = merkle.Tree(), merkle.Tree()
    for run in in_chunks(digests, SealLeaves.PER_ROW):
        leaves = SealLeaves(
            chain_id=chain_id,
            day=day,
            part=part.name,
            position=index_tree.count,
            index_digests=b"".join(pair[0] for pair in run),
            record_digests=b"".join(pair[1] for pair in run),
        )
        # A row that someone planted in its place must not stop the seal. The check reports it.
        SealLeaves.objects.bulk_create([leaves], ignore_conflicts=True)
        for index_digest, record_digest in run:
            index_tree.add(bytes(index_digest))
            record_tree.add(bytes(record_digest))
    return {
        "count": index_tree.count,
        "root": index_tree.root().hex(),
        "records_root": record_tree.root().hex(),
    }


def receipt_facts(chain_id: UUID, day: date) -> dict[str, Any]:
    """`root` is the protocol's, and covers the day's last receipt. `tree_root` lets any one receipt be proved."""
    tree, heads = merkle.Tree(), []
    for seq, hashed in receipts_on(chain_id, day).order_by("seq").values_list("seq", "hash").iterator():
        tree.add(receipt_leaf(hashed))
        heads = [{"slice": 0, "seq": seq, "hash": hashed}]
    root = merkle.root(f"0:{head['seq']}:".encode() + receipt_leaf(str(head["hash"])) for head in heads)
    return {"count": tree.count, "heads": heads, "root": root.hex(), "tree_root": tree.root().hex()}


def _forged_receipts(chain_id: UUID, day: date) -> list[int]:
    """The tree has every receipt that is served, so the seal must say which of them it does not vouch for."""
    receipts = receipts_on(chain_id, day).order_by("seq").values_list("seq", "hash", "mac").iterator()
    return [seq for seq, hashed, mac in receipts if mac != receipt_mac(hashed)]


def _event(seal: Seal) -> dict[str, Any]:
    facts = seal.facts
    return {
        "day": facts["day"],
        "root": facts["receipts"]["root"],
        "heads": facts["receipts"]["heads"],
        "turns": {"count": facts["turns"]["count"], "root": facts["turns"]["root"]},
        # True would claim a copy in write-once storage.
        "locked": False,
        "seal": seal.signed,
    }
