"""Answers "which conversations are this customer's?" for Complaints, holds, erasure, Audit and exports.

- `customer_of(space, handle)` gives the customer whom a handle names, whether or not anything is stored.
- `customers_with_ids(space, values)` finds stored customers by an id alone, without its type or scope.
- `conversations_of(keys)` gives the conversations and tasks of customers, and `customer_keys_in` is its inverse.

`identity` decides which handles are the same customer. `turns.queries.resolver` starts from typed text, and
`privacy.targets` turns either into the target of a hold, an erasure or an export.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from uuid import UUID

import msgspec
from django.db.models import Min, Q, QuerySet

from apps.conversations.handles import Handle, handle_key
from apps.conversations.identity import (
    DOCUMENT_TYPES,
    LinkKeys,
    as_ids,
    bare_document,
    contact_in,
    standard,
    value_key,
)
from apps.conversations.models import HandleLink
from apps.conversations.selectors import conversation_key, open_handle
from apps.core.chunks import in_chunks
from apps.core.crypto.vault import Unreadable
from apps.core.db import bulk
from apps.spaces.models import Space


@dataclass(frozen=True)
class Customer:
    # The keyed hash of `handle`, which is in its standard spelling.
    key: UUID
    handle: Handle = field(compare=False)
    # The handle as it was typed or sent, for people to read.
    label: str = field(compare=False)


def customer_of(space: Space, handle: Handle) -> Customer:
    """`handle` is normalised."""
    own = standard(handle)
    shown = handle if handle.type == own.type else own
    kind = ", ".join(filter(None, [shown.type, shown.scope]))
    label = shown.value if shown.type in ("phone_e164", "email") else f"{shown.value} ({kind})"
    return Customer(handle_key(space, own), own, label)


def customer_by_key(space: Space, key: UUID) -> Customer | None:
    """The stored customer who has a handle with this keyed hash."""
    for link, customer in _opened(space, links_of([key]).filter(conversation__space=space)[:10]):
        # A key that stands for one source's user must not widen to the same id in every source.
        return customer if key == link.handle_key else Customer(key, customer.handle, customer.label)
    return None


def customers_with_ids(space: Space, values: Iterable[str]) -> dict[str, list[Customer]]:
    """For each value, the stored customers who have it as an id. Several of them may be different people."""
    wanted = {
        value: {value_key(space, spelling) for spelling in (value, bare_document(value))} for value in values
    }
    stored: dict[UUID | None, list[Customer]] = defaultdict(list)
    within_another = set()
    for chunk in in_chunks(set().union(*wanted.values())):
        kinds = HandleLink.objects.filter(value_key__in=chunk).values("handle_key", "customer_key")
        one_of_each = HandleLink.objects.filter(id__in=kinds.annotate(first=Min("id")).values("first"))
        for link, customer in _opened(space, one_of_each):
            stored[link.value_key].append(customer)
            if link.customer_key != customer.key:
                within_another.add(link.customer_key)
    return {
        value: sorted(
            {
                customer
                for key in keys
                for customer in stored[key]
                if customer.key not in within_another
                and (customer.handle.value == value or customer.handle.type in DOCUMENT_TYPES)
            },
            key=lambda customer: customer.label,
        )
        for value, keys in wanted.items()
    }


def customers_in(space: Space, conversation_keys: Iterable[UUID]) -> list[Customer]:
    """Everyone who was named in these conversations and tasks."""
    links = {
        link.handle_key: link
        for chunk in in_chunks(conversation_keys)
        for link in HandleLink.objects.filter(conversation_id__in=chunk)
    }
    customers = {customer for _link, customer in _opened(space, links.values())}
    return sorted(customers, key=lambda customer: customer.label)


def _opened(space: Space, links: Iterable[HandleLink]) -> Iterator[tuple[HandleLink, Customer]]:
    """Passes over a damaged link, which must not hide the others."""
    for link in links:
        with suppress(Unreadable):
            yield link, customer_of(space, open_handle(space, link))


def link_row(space: Space, handle: Handle, keys: LinkKeys, conversation: UUID) -> bulk.Row:
    payload = space.vault.encrypt(msgspec.json.encode(handle), f"handle:{keys.handle_key}")
    return {**keys._asdict(), "conversation_id": conversation, "payload": payload}


def conversations_named_after(space: Space, handle: Handle | None) -> set[UUID]:
    """The keys of the conversations, stored or not, whose id would plainly be this phone number or address."""
    names = as_ids(handle) if handle else []
    return {conversation_key(space, name) for name in names if contact_in(name)}


def links_of(keys: Collection[UUID]) -> QuerySet[HandleLink]:
    return HandleLink.objects.filter(Q(handle_key__in=keys) | Q(customer_key__in=keys))


def keys_by_customer(keys: Iterable[UUID]) -> dict[UUID, set[UUID]]:
    """For each customer's key, itself and the keys that it takes in, such as a user id in each source's spans."""
    found = {key: {key} for key in keys}
    for chunk in in_chunks(found):
        links = HandleLink.objects.filter(handle_key__in=chunk, customer_key__isnull=False)
        for key, taken_in in links.values_list("handle_key", "customer_key").distinct():
            found[key].add(taken_in or key)
    return found


def all_keys_of(keys: Iterable[UUID]) -> set[UUID]:
    return set().union(*keys_by_customer(keys).values())


def conversations_of(keys: Iterable[UUID]) -> set[UUID]:
    """The conversations and tasks in which these customers were named, without their aliases."""
    return {
        key
        for chunk in in_chunks(all_keys_of(keys))
        for key in links_of(chunk).values_list("conversation_id", flat=True)
    }


def customer_keys_in(conversation_keys: Iterable[UUID]) -> set[UUID]:
    """Every key for which `conversations_of` gives one of these conversations and tasks."""
    keys: set[UUID] = set()
    for chunk in in_chunks(conversation_keys):
        pairs = HandleLink.objects.filter(conversation_id__in=chunk).values_list("handle_key", "customer_key")
        keys.update(key for pair in pairs.distinct() for key in pair if key)
    for chunk in in_chunks(list(keys)):
        wider = HandleLink.objects.filter(customer_key__in=chunk).values_list("handle_key", flat=True)
        keys.update(wider.distinct())
    return keys
