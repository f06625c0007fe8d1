import hashlib
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.audit.actors import Actor
from apps.audit.models import Chain, Receipt, ReceiptNote
from apps.core.days import day_of
from apps.core.db.locks import lock_content, lock_ledger


def first_hash(chain_id: UUID) -> str:
    return hashlib.sha256(f"niadra-console-receipts:{chain_id}".encode()).hexdigest()


def open_chain(chain_id: UUID) -> None:
    defaults = {"head": first_hash(chain_id), "opened_on": day_of(timezone.now())}
    Chain.objects.get_or_create(id=chain_id, defaults=defaults)


@dataclass(frozen=True)
class Act:
    """`detail` is kept in clear for ever, so it takes ids and counts. What a person typed goes in `note`."""

    action: str
    target: str
    detail: Mapping[str, object] | None = None
    note: str = ""
    item_ids: Sequence[str] = ()
    conversation_key: UUID | None = None
    kind: Receipt.Kind = Receipt.Kind.ADMIN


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
    """`write_receipts` for one `Act`."""
    act = Act(action, target, detail, note, item_ids, conversation_key, kind)
    return write_receipts(chain_id, [act], actor=actor)[0]


@transaction.atomic(savepoint=False)
def write_receipts(chain_id: UUID, acts: Sequence[Act], *, actor: Actor) -> list[Receipt]:
    """Call it last in the transaction of the acts: it holds the space's ledger until that commits."""
    if not acts:
        return []
    lock_ledger(chain_id)
    chain = Chain.objects.get(id=chain_id)
    receipts, notes = [], []
    for act in acts:
        receipt = _next_receipt(chain, act, actor)
        if act.note:
            notes.append(
                ReceiptNote(receipt_id=receipt.receipt_id, salt=secrets.token_hex(16), text=act.note)
            )
            receipt.note_digest = notes[-1].digest()
        receipt.hash = receipt.computed_hash()
        chain.seq, chain.head = receipt.seq, receipt.hash
        receipts.append(receipt)
    ReceiptNote.objects.bulk_create(notes)
    Receipt.objects.bulk_create(receipts)
    Chain.objects.filter(id=chain_id).update(seq=chain.seq, head=chain.head)
    return receipts


def _next_receipt(chain: Chain, act: Act, actor: Actor) -> Receipt:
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
        detail={name: str(value) for name, value in (act.detail or {}).items() if value is not None},
        prev_hash=chain.head,
    )


@transaction.atomic
def close_through(chain_id: UUID, day: date) -> None:
    """Waits for the writers in flight. Later ones date their rows after `day`."""
    lock_content(chain_id)
    lock_ledger(chain_id)
    still_open = Q(closed_through=None) | Q(closed_through__lt=day)
    Chain.objects.filter(still_open, id=chain_id).update(closed_through=day)


def mark_sealed(chain_id: UUID, day: date) -> None:
    """In the transaction that stores the day's seal."""
    lock_ledger(chain_id)
    Chain.objects.filter(id=chain_id).update(sealed_through=day)
