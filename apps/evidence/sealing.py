"""Seals each UTC day once, oldest first, catching up on any that were missed."""

import hashlib
from datetime import date, timedelta
from itertools import islice
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from apps.audit.models import Chain
from apps.audit.selectors import receipts_on
from apps.audit.services import close_through, mark_sealed
from apps.core.crypto import merkle
from apps.core.crypto.canonical import canonical
from apps.core.crypto.signing import sign
from apps.core.days import day_of, hashed_time
from apps.core.db.locks import lock
from apps.evidence.formats import SEAL_TYPE
from apps.evidence.models import Seal, SealLeaves
from apps.spaces.models import Space
from apps.turns.models import IndexEntry
from apps.webhooks import feed

ONE_DAY = timedelta(days=1)


def seal_all() -> list[Seal]:
    """Returns the seals that this call made."""
    yesterday = day_of(timezone.now()) - ONE_DAY
    made = []
    for chain in Chain.objects.order_by("opened_on", "id"):
        day = chain.sealed_through + ONE_DAY if chain.sealed_through else chain.opened_on
        if day <= yesterday:
            close_through(chain.id, yesterday)
        while day <= yesterday:
            if seal := _seal_day(chain.id, day):
                made.append(seal)
            day += ONE_DAY
    return made


@transaction.atomic
def _seal_day(chain_id: UUID, day: date) -> Seal | None:
    lock(f"seal:{chain_id}")
    seals = Seal.objects.filter(chain_id=chain_id)
    if seals.filter(day=day).exists():
        return None
    facts = {
        "type": SEAL_TYPE,
        "version": Seal.VERSION,
        "chain_id": str(chain_id),
        "day": day.isoformat(),
        "sealed_at": hashed_time(timezone.now()),
        "previous": seals.filter(day=day - ONE_DAY).values_list("hash", flat=True).first(),
        "turns": _seal_turns(chain_id, day),
        "receipts": receipt_facts(chain_id, day),
    }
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


def _seal_turns(chain_id: UUID, day: date) -> dict[str, Any]:
    entries = IndexEntry.objects.filter(space_id=chain_id, day=day).order_by("turn_id")
    digests = entries.values_list("digest", "record_digest").iterator(chunk_size=SealLeaves.PER_ROW)
    index_tree, record_tree = merkle.Tree(), merkle.Tree()
    while run := list(islice(digests, SealLeaves.PER_ROW)):
        SealLeaves.objects.create(
            chain_id=chain_id,
            day=day,
            position=index_tree.count,
            index_digests=b"".join(pair[0] for pair in run),
            record_digests=b"".join(pair[1] for pair in run),
        )
        for index_digest, record_digest in run:
            index_tree.add(bytes(index_digest))
            record_tree.add(bytes(record_digest))
    return {
        "count": index_tree.count,
        "root": index_tree.root().hex(),
        "records_root": record_tree.root().hex(),
    }


def receipt_facts(chain_id: UUID, day: date) -> dict[str, Any]:
    """`root` is the protocol's, over the day's last receipt. `tree_root` allows a proof for any one."""
    tree, heads = merkle.Tree(), []
    for seq, hashed in receipts_on(chain_id, day).order_by("seq").values_list("seq", "hash").iterator():
        tree.add(bytes.fromhex(hashed))
        heads = [{"slice": 0, "seq": seq, "hash": hashed}]
    root = merkle.root(f"0:{head['seq']}:".encode() + bytes.fromhex(str(head["hash"])) for head in heads)
    return {"count": tree.count, "heads": heads, "root": root.hex(), "tree_root": tree.root().hex()}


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
