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
    others = {key for key in keys if key and key != receipt.conversation_key}
    _insert(receipt.chain_id, ((key, receipt.seq) for key in others))


def share_between_aliases(space_id: UUID, groups: Collection[set[UUID]]) -> None:
    """Call it before aliases are deleted. Afterwards, each of them still finds the receipts of the others."""
    group_of = {key: group for group in groups if len(group) > 1 for key in group}
    for chunk in in_chunks(group_of):
        named = Receipt.objects.filter(chain_id=space_id, conversation_key__in=chunk)
        linked = ReceiptLink.objects.filter(key__in=chunk)
        pairs = [*named.values_list("conversation_key", "seq"), *linked.values_list("key", "seq")]
        _insert(space_id, ((alias, seq) for key, seq in pairs if key for alias in group_of[key] - {key}))


def _insert(space_id: UUID, pairs: Iterable[tuple[UUID, int]]) -> None:
    rows = [{"space_id": space_id, "key": key, "seq": seq} for key, seq in sorted(set(pairs))]
    bulk.insert_new(ReceiptLink, rows)
