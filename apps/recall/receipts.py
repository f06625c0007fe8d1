"""The receipts of recall: one for each read that releases something, and the ways to find them again."""

from collections.abc import Collection, Sequence
from uuid import UUID

from django.db.models import QuerySet

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.conversations.customers import customer_of
from apps.conversations.handles import normalised
from apps.conversations.models import ReceiptLink
from apps.conversations.receipt_links import link_receipt
from apps.core.chunks import in_chunks
from apps.core.db.round_trips import atomic_in_few_round_trips
from apps.recall.release import Decision, Verdict
from apps.spaces.models import Space

READ = "history.read"
SIMULATED = "history.simulated"


def record_release(
    decision: Decision, surface: str, items: Sequence[Verdict], *, actor: Actor, **detail: object
) -> None:
    """Call it before the answer leaves."""
    if items:
        reader = decision.ask.reader
        detail |= {
            "surface": surface,
            "source_id": reader.id,
            "purpose": ", ".join(sorted({verdict.purpose or "" for verdict in items})),
            "verification": decision.level.effective,
            "policy_version": reader.space.version_of("policy"),
            "withheld": decision.withheld,
        }
        record(READ, decision, items, actor=actor, **detail)


def record(
    action: str, decision: Decision, items: Sequence[Verdict], *, actor: Actor, **detail: object
) -> None:
    ask, space = decision.ask, decision.ask.reader.space
    # Other receipts of the space wait from `write_receipt` to the commit, so everything else is done before.
    target = f"handle:{customer_of(space, normalised(ask.subject)).key}"
    ids = [str(verdict.event.id) for verdict in items]
    keys = {key for verdict in items for key in (verdict.event.conversation, verdict.event.task)}
    with atomic_in_few_round_trips():
        receipt = write_receipt(
            space.id,
            action,
            kind=Receipt.Kind.QUALITY,
            actor=actor,
            target=target,
            detail=detail,
            item_ids=ids,
            conversation_key=ask.place.key if ask.place else None,
        )
        link_receipt(receipt, keys)


def reads_of(space: Space, conversation_keys: Collection[UUID]) -> list[Receipt]:
    """The reads that were made in these conversations and tasks, or that released something from them."""
    found = {}
    for keys in in_chunks(conversation_keys):
        linked = ReceiptLink.objects.filter(key__in=keys).values("seq")
        direct = Receipt.objects.filter(chain_id=space.id, conversation_key__in=keys).values("seq")
        # The action is compared here. Given it, the database may choose to read every receipt of recall.
        for receipt in _chain(space).filter(seq__in=linked.union(direct)):
            if receipt.action == READ:
                found[receipt.seq] = receipt
    return [found[seq] for seq in sorted(found)]


def _chain(space: Space) -> QuerySet[Receipt]:
    return Receipt.objects.filter(chain_id=space.id)
