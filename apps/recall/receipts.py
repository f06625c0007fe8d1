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
    asked_by = customer_of(space, normalised(ask.subject)).key
    ids = [str(verdict.event.id) for verdict in items]
    keys = {key for verdict in items for key in (verdict.event.conversation, verdict.event.task)}
    # Once these conversations have expired, only a joined handle leads an erasure or an export to the read.
    keys |= {customer_of(space, handle).key for handle in decision.handles} - {asked_by}
    with atomic_in_few_round_trips():
        receipt = write_receipt(
            space.id,
            action,
            kind=Receipt.Kind.QUALITY,
            actor=actor,
            target=f"handle:{asked_by}",
            detail=detail,
            item_ids=ids,
            conversation_key=ask.place.key if ask.place else None,
        )
        link_receipt(receipt, keys)


def reads_of(space: Space, subjects: Collection[UUID]) -> list[Receipt]:
    """The reads that were about these handles, or were made in or released from these conversations and tasks."""
    found = {}
    for keys in in_chunks(subjects):
        linked = ReceiptLink.objects.filter(key__in=keys).values("seq")
        made_in = _chain(space).filter(conversation_key__in=keys).values("seq")
        asked_by = _chain(space).filter(target__in=[f"handle:{key}" for key in keys]).values("seq")
        # The action is compared here. Given it, the database may choose to read every receipt of recall.
        for receipt in _chain(space).filter(seq__in=linked.union(made_in, asked_by)):
            if receipt.action == READ:
                found[receipt.seq] = receipt
    return [found[seq] for seq in sorted(found)]


def _chain(space: Space) -> QuerySet[Receipt]:
    return Receipt.objects.filter(chain_id=space.id)
