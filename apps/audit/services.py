import hashlib
import secrets
from collections.abc import Mapping, Sequence
from datetime import date
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from apps.audit.actors import Actor
from apps.audit.models import Chain, Receipt, ReceiptNote
from apps.core.days import day_of
from apps.core.locks import lock_content, lock_ledger


def first_hash(chain_id: UUID) -> str:
    return hashlib.sha256(f"niadra-console-receipts:{chain_id}".encode()).hexdigest()


def open_chain(chain_id: UUID) -> None:
    defaults = {"head": first_hash(chain_id), "opened_on": day_of(timezone.now())}
    Chain.objects.get_or_create(id=chain_id, defaults=defaults)


@transaction.atomic(savepoint=False)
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
    """Call it last in the transaction of the act: it holds the space's ledger until that commits.

    `detail` is kept in clear for ever, so it takes ids and counts. What a person typed goes in `note`.
    """
    lock_ledger(chain_id)
    chain = Chain.objects.get(id=chain_id)
    receipt = Receipt(
        chain_id=chain_id,
        seq=chain.seq + 1,
        at=chain.on_open_day(timezone.now()),
        kind=kind.value,
        action=action,
        actor_kind=actor.kind,
        actor_id=actor.id,
        actor_label=actor.label,
        target=target,
        conversation_key=conversation_key,
        item_ids=list(item_ids),
        detail={name: str(value) for name, value in (detail or {}).items() if value is not None},
        prev_hash=chain.head,
    )
    if note:
        kept = ReceiptNote.objects.create(
            receipt_id=receipt.receipt_id, salt=secrets.token_hex(16), text=note
        )
        receipt.note_digest = kept.digest()
    receipt.hash = receipt.computed_hash()
    receipt.save(force_insert=True)
    Chain.objects.filter(id=chain_id).update(seq=receipt.seq, head=receipt.hash)
    return receipt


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
