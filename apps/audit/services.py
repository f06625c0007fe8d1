import hashlib
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, transaction
from django.db.models import QuerySet, Subquery
from django.utils import timezone

from apps.audit.actors import Actor, system
from apps.audit.models import Chain, Receipt, ReceiptNote, chain_mac, receipt_mac
from apps.core.days import day_of
from apps.core.db import bulk
from apps.core.db.compiled import Compiled
from apps.core.db.locks import lock_content, lock_ledger

# The action of the receipt that keeps a change to a chain's own row on record.
CHAIN_ALTERED = "chain.altered"

_CHAIN_COLUMNS = [field.attname for field in Chain._meta.concrete_fields]
_RECEIPT_COLUMNS = [field.attname for field in Receipt._meta.concrete_fields if not field.primary_key]


def first_hash(chain_id: UUID) -> str:
    return hashlib.sha256(f"niadra-console-receipts:{chain_id}".encode()).hexdigest()


def open_chain(chain_id: UUID) -> None:
    chain = Chain(id=chain_id, head=first_hash(chain_id), opened_on=day_of(timezone.now()))
    chain.mac = chain_mac(chain)
    Chain.objects.bulk_create([chain], ignore_conflicts=True)


def chain_of(chain_id: UUID) -> Chain:
    return _chain_and_newest_seq(chain_id)[0]


def _chain_and_newest_seq(chain_id: UUID) -> tuple[Chain, int]:
    """If someone deleted the row, work goes on with a new one. That has no MAC, so the check reports it."""
    for *columns, newest_seq in _chain_rows(chain_id):
        return Chain.from_db(DEFAULT_DB_ALIAS, _CHAIN_COLUMNS, columns), newest_seq or 0
    first = Receipt.objects.filter(chain_id=chain_id).order_by("seq").first()
    opened_on = day_of(first.at if first else timezone.now())
    return Chain.objects.get_or_create(id=chain_id, defaults={"opened_on": opened_on})[0], 0


@Compiled
def _chain_rows(chain_id: UUID) -> QuerySet[Any, Any]:
    newest = Receipt.objects.filter(chain_id=chain_id).order_by("-seq").values("seq")[:1]
    return Chain.objects.filter(id=chain_id).values_list(*_CHAIN_COLUMNS, Subquery(newest))


@dataclass(frozen=True)
class Act:
    """What one receipt will say.

    `detail` is kept unencrypted for ever, so put only ids and counts there. What a person typed goes in
    `note`.
    """

    action: str
    target: str
    detail: Mapping[str, object] | None = None
    note: str = ""
    item_ids: Sequence[str] = ()
    conversation_key: UUID | None = None
    kind: Receipt.Kind = Receipt.Kind.ADMIN


def deletion(
    action: str,
    target: str,
    entries: Sequence[tuple[date, bytes | memoryview]],
    *,
    damaged: Sequence[str],
    detail: Mapping[str, object],
) -> Act:
    """Lists the digests of deleted index entries, and their days. That tells a lawful removal from tampering."""
    days = ",".join(sorted({str(day) for day, _digest in entries}))
    detail = {**detail, "days": days or None, "damaged": ",".join(damaged) or None}
    return Act(action, target, detail, item_ids=[digest.hex() for _day, digest in entries])


def write_receipt(
    chain_id: UUID,
    action: str,
    *,
    actor: Actor,
    target: str,
    detail: Mapping[str, object] | None = None,
    note: str = "",
    item_ids: Sequence[str] = (),
    conversation_key: UUID | None = None,
    kind: Receipt.Kind = Receipt.Kind.ADMIN,
) -> Receipt:
    """Writes one receipt, as `write_receipts` does."""
    act = Act(action, target, detail, note, item_ids, conversation_key, kind)
    return write_receipts(chain_id, [act], actor=actor)[0]


@transaction.atomic(savepoint=False)
def write_receipts(chain_id: UUID, acts: Sequence[Act], *, actor: Actor) -> list[Receipt]:
    """Adds a receipt to the chain for each act.

    Call it last in the transaction that did the work, because it holds the ledger lock until the commit. The
    receipts that it returns have their `seq` and `receipt_id`, but not the database's own `id`.
    """
    if not acts:
        return []
    chain = _locked_chain(chain_id)
    receipts = _append(chain, acts, actor)
    _save(chain)
    return receipts


def _locked_chain(chain_id: UUID) -> Chain:
    """Saving the chain gives it a new MAC, so any change made behind the console's back gets a receipt first."""
    lock_ledger(chain_id)
    chain, newest_seq = _chain_and_newest_seq(chain_id)
    if chain.mac != chain_mac(chain) or newest_seq > chain.seq:
        newest = Receipt.objects.filter(chain_id=chain_id).order_by("-seq")
        chain.seq, chain.head = newest.values_list("seq", "hash").first() or (0, first_hash(chain_id))
        _append(chain, [Act(CHAIN_ALTERED, "receipts")], system("audit"))
    return chain


def _save(chain: Chain) -> None:
    chain.mac = chain_mac(chain)
    bulk.add_to(Chain, [_row_of(chain, _CHAIN_COLUMNS)], key=["id"], latest=_CHAIN_COLUMNS)


def _row_of(row: Chain | Receipt, columns: Sequence[str]) -> bulk.Row:
    return {name: getattr(row, name) for name in columns}


def _append(chain: Chain, acts: Sequence[Act], actor: Actor) -> list[Receipt]:
    receipts, notes = [], []
    for act in acts:
        receipt = _next_receipt(chain, act, actor)
        if act.note:
            notes.append(
                ReceiptNote(receipt_id=receipt.receipt_id, salt=secrets.token_hex(16), text=act.note)
            )
            receipt.note_digest = notes[-1].digest()
        receipt.hash = receipt.computed_hash()
        receipt.mac = receipt_mac(receipt.hash)
        chain.seq, chain.head = receipt.seq, receipt.hash
        receipts.append(receipt)
    ReceiptNote.objects.bulk_create(notes)
    # Agents' reads of history wait for the ledger lock, and the ORM would hold it several times as long.
    bulk.copy_in(Receipt, [_row_of(receipt, _RECEIPT_COLUMNS) for receipt in receipts])
    return receipts


def _next_receipt(chain: Chain, act: Act, actor: Actor) -> Receipt:
    detail = {**(act.detail or {}), "actor_audience": actor.audience}
    return Receipt(
        chain_id=chain.id,
        seq=chain.seq + 1,
        at=chain.on_open_day(timezone.now()),
        kind=act.kind.value,
        action=act.action,
        actor_kind=actor.kind,
        actor_id=actor.id,
        actor_label=actor.label,
        target=act.target,
        conversation_key=act.conversation_key,
        item_ids=list(act.item_ids),
        detail={name: str(value) for name, value in detail.items() if value is not None},
        prev_hash=chain.head,
    )


@transaction.atomic
def close_through(chain_id: UUID, day: date) -> None:
    """Closes every day up to `day`, so that it can be sealed.

    It waits for transactions that are still writing. Later ones date their rows after `day`.
    """
    lock_content(chain_id)
    chain = _locked_chain(chain_id)
    chain.closed_through = max(day, chain.closed_through or day)
    _save(chain)


def mark_sealed(chain_id: UUID, day: date) -> None:
    """Call it in the transaction that stores the day's seal."""
    chain = _locked_chain(chain_id)
    chain.sealed_through = day
    _save(chain)
