"""Records which conversations a receipt concerns, so that Audit can find it from any of them.

A receipt has room for one conversation. Whatever reads or changes several calls `link_receipt` in the receipt's
transaction.
"""

from collections.abc import Collection, Iterable
from uuid import UUID

from apps.audit.models import Receipt
from apps.conversations.models import ReceiptLink
from apps.core.chunks import in_chunks
from apps.core.db import bulk


def link_receipt(receipt: Receipt, keys: Iterable[UUID | None]) -> None:
    link_receipts([(receipt, keys)])


def link_receipts(links: Iterable[tuple[Receipt, Iterable[UUID | None]]]) -> None:
    _insert(
        (key, receipt.seq, receipt.chain_id)
        for receipt, keys in links
        for key in keys
        if key and key != receipt.conversation_key
    )


def link_request(space_id: UUID, action: str, keys: Collection[UUID], **detail: UUID) -> None:
    """For a job that works in batches: links the receipt that requested it, found by its action and `detail`."""
    matching = {f"detail__{name}": str(value) for name, value in detail.items()}
    for receipt in Receipt.objects.filter(chain_id=space_id, action=action, **matching) if keys else ():
        link_receipt(receipt, keys)


def share_between_aliases(space_id: UUID, groups: Collection[set[UUID]]) -> None:
    """Call it before aliases are deleted. Afterwards, each of them still finds the receipts of the others."""
    group_of = {key: group for group in groups if len(group) > 1 for key in group}
    for chunk in in_chunks(group_of):
        named = Receipt.objects.filter(chain_id=space_id, conversation_key__in=chunk)
        linked = ReceiptLink.objects.filter(key__in=chunk)
        pairs = [*named.values_list("conversation_key", "seq"), *linked.values_list("key", "seq")]
        _insert((alias, seq, space_id) for key, seq in pairs if key for alias in group_of[key] - {key})


def _insert(links: Iterable[tuple[UUID, int, UUID]]) -> None:
    rows = [{"space_id": space_id, "key": key, "seq": seq} for key, seq, space_id in sorted(set(links))]
    bulk.insert_new(ReceiptLink, rows)
