"""Finds conversations from whatever support was given, in the same few queries for any number of ids."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import F, Window
from django.db.models.functions import Coalesce, RowNumber
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.complaints.summaries import Summary, summarise
from apps.conversations.customers import keys_by_customer, links_of
from apps.core.errors import Invalid
from apps.spaces.models import Space
from apps.turns.queries.resolver import resolve

MAX_PER_CUSTOMER = 100
MAX_CONVERSATIONS = 2000


@dataclass
class Finding:
    text: str
    # Newest first.
    conversations: list[Summary] = field(default_factory=list)
    # Why the text could not be read. Empty when it was read, whether or not anything is stored for it.
    hint: str = ""
    has_more: bool = False


def look_up(space: Space, texts: Sequence[str], *, actor: Actor) -> list[Finding]:
    resolutions = resolve(space, texts)
    latest = _latest_conversations({customer.key for found in resolutions for customer in found.customers})
    findings, candidates = [], []
    for resolution in resolutions:
        theirs = [latest[customer.key] for customer in resolution.customers]
        has_more = any(len(keys) > MAX_PER_CUSTOMER for keys in theirs)
        findings.append(Finding(resolution.text, hint=resolution.problem, has_more=has_more))
        candidates.append(
            {*resolution.conversations, *(key for keys in theirs for key in keys[:MAX_PER_CUSTOMER])}
        )
    summaries = summarise(space, set().union(*candidates))
    for finding, keys in zip(findings, candidates, strict=True):
        found = {summaries[key].key: summaries[key] for key in keys if key in summaries}
        finding.conversations = sorted(found.values(), key=lambda summary: summary.last_at, reverse=True)

    matched = sorted({summary.key for summary in summaries.values()})
    write_receipt(
        space.id,
        "conversations.looked_up",
        kind=Receipt.Kind.QUALITY,
        actor=actor,
        target="conversations",
        conversation_key=matched[0] if len(matched) == 1 else None,
        item_ids=[str(key) for key in matched],
        detail={"asked": len(texts), "found": len(matched)},
    )
    return findings


def _latest_conversations(customers: Collection[UUID]) -> dict[UUID, list[UUID]]:
    """Each customer's newest conversations, with one beyond the limit if there are more."""
    owners = defaultdict(set)
    for customer, keys in keys_by_customer(customers).items():
        for key in keys:
            owners[key].add(customer)
    place = Window(RowNumber(), partition_by=Coalesce(F("customer_key"), F("handle_key")), order_by="-id")
    latest = (
        links_of(list(owners)).annotate(place=place).filter(place__lte=MAX_PER_CUSTOMER + 1).order_by("-id")
    )
    links = list(latest.values_list("handle_key", "customer_key", "conversation_id")[: MAX_CONVERSATIONS + 1])
    if len(links) > MAX_CONVERSATIONS:
        too_many = _("These customers have over %(most)d conversations. Split the list.")
        raise Invalid("", too_many % {"most": MAX_CONVERSATIONS})
    found = defaultdict(list)
    for handle_key, customer_key, conversation in links:
        for customer in owners[handle_key] | owners[customer_key or handle_key]:
            found[customer].append(conversation)
    return found
