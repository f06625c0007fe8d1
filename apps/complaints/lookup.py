"""Finds conversations from whatever support was given, in the same few queries for any number of ids."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from uuid import UUID

from django.db.models import F, Window
from django.db.models.functions import Coalesce, RowNumber
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.complaints.summaries import Summary, summarise
from apps.conversations.customers import keys_by_customer, links_of
from apps.core.errors import Invalid
from apps.spaces.models import Space
from apps.turns.queries.gists import record_listing
from apps.turns.queries.resolver import resolve

MAX_PER_CUSTOMER = 100
MAX_CONVERSATIONS = 2000


@dataclass
class Finding:
    text: str
    # Newest first.
    conversations: list[Summary] = field(default_factory=list)
    # Why the text could not be read. Empty when it matched, and when nothing is stored for it.
    hint: str = ""
    has_more: bool = False
    # How many customers have this handle. Several may be different people whose ids collide.
    customers: int = 0


def look_up(space: Space, texts: Sequence[str], *, actor: Actor) -> list[Finding]:
    return look_up_rows(space, [[text] for text in texts], actor=actor)


def look_up_rows(space: Space, rows: Sequence[Sequence[str]], *, actor: Actor) -> list[Finding]:
    """Gives each row the finding of its first text that matches or, failing that, that could be read."""
    findings = _find(space, list({text for row in rows for text in row if text}))
    findings[""] = Finding(
        "", hint=_("This row has no id, phone number or e-mail address in the columns that were read.")
    )
    chosen = [
        replace(
            min((findings[text] for text in row), key=lambda one: (not one.conversations, bool(one.hint)))
        )
        for row in rows
    ]
    matched = sorted({summary.key for finding in chosen for summary in finding.conversations})
    record_listing(space, "conversations.looked_up", matched, actor=actor, asked=len(rows))
    return chosen


def _find(space: Space, texts: Sequence[str]) -> dict[str, Finding]:
    resolutions = resolve(space, texts)
    latest = _latest_conversations({customer.key for found in resolutions for customer in found.customers})
    candidates = [
        {*found.conversations}.union(
            *(latest[customer.key][:MAX_PER_CUSTOMER] for customer in found.customers)
        )
        for found in resolutions
    ]
    summaries = summarise(space, set().union(*candidates))
    findings = {}
    for found, keys in zip(resolutions, candidates, strict=True):
        live = {summaries[key].key: summaries[key] for key in keys if key in summaries}
        findings[found.text] = Finding(
            found.text,
            sorted(live.values(), key=lambda summary: summary.last_at, reverse=True),
            hint="" if live else found.problem,
            has_more=any(len(latest[customer.key]) > MAX_PER_CUSTOMER for customer in found.customers),
            customers=len(found.customers),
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
