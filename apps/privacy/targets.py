"""What a hold, an erasure or an export is aimed at: one conversation, one task or one customer.

There are three ways to get a `Target`:

- `named_target(space, handle)` for the handle in an API body (`api.targets.target_named` reads the whole body);
- `typed_targets(space, text)` for whatever someone typed into a page;
- `target_by_key(space, key)` for the keyed hash in a link.

`coverage.scope_of(target)` then gives its conversations and tasks. The `whole` part of that scope leaves out
tasks that other customers share, and `coverage.contents_of` counts what is stored. `write_target_receipt`
records an act on it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.conversations.customers import (
    Customer,
    conversations_named_after,
    conversations_of,
    customer_by_key,
    customer_of,
    customers_with_ids,
    keys_by_customer,
)
from apps.conversations.handles import Handle, normalised
from apps.conversations.identity import value_key
from apps.conversations.models import Alias, Conversation
from apps.conversations.receipt_links import link_receipt
from apps.conversations.selectors import Anchor, conversation_key, task_key, with_aliases
from apps.conversations.services import ensure_conversations
from apps.core.errors import Conflict
from apps.privacy.models import Reach, TargetKind
from apps.privacy.named_conversations import link_named_conversations
from apps.spaces.models import Space
from apps.turns.queries.relatives import with_relatives
from apps.turns.queries.resolver import resolve


@dataclass(frozen=True)
class Target:
    kind: str
    key: UUID
    # The id or handle in clear, where it is known.
    label: str = ""
    handle: Handle | None = None

    def __str__(self) -> str:
        """As a receipt names it."""
        return f"{self.kind}:{self.key}"

    @property
    def is_handle(self) -> bool:
        return self.kind == TargetKind.HANDLE

    @property
    def conversation_key(self) -> UUID | None:
        return None if self.is_handle else self.key


def conversation_target(space: Space, conversation_id: str) -> Target:
    return Target("conversation", conversation_key(space, conversation_id), conversation_id)


def task_target(space: Space, task_id: str) -> Target:
    return Target("task", task_key(space, task_id), task_id)


def customer_target(customer: Customer) -> Target:
    return Target("handle", customer.key, customer.label, customer.handle)


def handle_target(space: Space, handle: Handle, field: str = "handle") -> Target:
    return customer_target(customer_of(space, normalised(handle, field)))


def named_target(space: Space, handle: Handle, field: str = "handle") -> Target:
    """Like `handle_target`, but an id with no scope also finds the one customer who has it within a scope.

    That is how spans store a user id, and a caller should not need to know. It refuses to guess between several.
    """
    customer = customer_of(space, normalised(handle, field))
    link_named_conversations(space, customer.handle)
    target = customer_target(customer)
    # Asking twice to erase someone must not move on to another person with the same id.
    erased_before = Reach.objects.filter(erasure__space=space, erasure__target_key=target.key)
    if handle.scope or conversations_of([target.key]) or erased_before.exists():
        return target
    found = [other for other in namesakes(space, target) if other.handle and other.handle.type == handle.type]
    if len(found) > 1:
        scopes = sorted(other.handle.scope or "" for other in found if other.handle)
        detail = f"{field}.scope: this id is used in several scopes, perhaps by different people. Name one."
        raise Conflict(detail, code="ambiguous_target", scopes=scopes)
    return found[0] if found else target


def namesakes(space: Space, target: Target) -> list[Target]:
    """Customers outside the target who have its id under another type or scope. They may be other people."""
    if not target.handle:
        return []
    value = target.handle.value.removeprefix("+")
    own = keys_by_customer([target.key])[target.key]
    return [
        customer_target(other) for other in customers_with_ids(space, [value])[value] if other.key not in own
    ]


@dataclass(frozen=True)
class Matches:
    # What is stored under the text. When there are several, someone must choose.
    stored: list[Target]
    # The likeliest phone number or address in the text for which nothing is stored.
    unseen: Target | None
    # Why the text could not be read, if it could not.
    problem: str


def typed_targets(space: Space, text: str) -> Matches:
    [found] = resolve(space, [text])
    if sum(link_named_conversations(space, one.handle) for one in (*found.customers, *found.unseen)):
        [found] = resolve(space, [text])
    stored = [customer_target(customer) for customer in found.customers]
    # A hold gives rows to the conversations that could be named after its customer. Those are no other match.
    covered = keys_of(stored).union(
        *(conversations_named_after(space, one.handle) for one in (*found.customers, *found.unseen))
    )
    for key, label in found.conversations.items():
        if key not in covered and (target := target_by_key(space, key)):
            stored.append(Target(target.kind, key, label))
    return Matches(stored, next(map(customer_target, found.unseen), None), found.problem)


def target_by_key(space: Space, key: UUID) -> Target | None:
    """A conversation, task or customer that this space has, from its keyed hash alone."""
    if conversation := space.conversations.filter(id=key).first():
        return Target("task" if conversation.kind == Conversation.Kind.TASK else "conversation", key)
    if Alias.objects.filter(alias_key=key, conversation__space=space).exists():
        return Target("conversation", key)
    customer = customer_by_key(space, key)
    return customer_target(customer) if customer else None


def keys_of(targets: Iterable[Target]) -> set[UUID]:
    """The conversations and tasks of these targets as of now, under every id that they go by."""
    targets = list(targets)
    named = {target.key for target in targets if not target.is_handle}
    return with_aliases(named | conversations_of(target.key for target in targets if target.is_handle))


def write_target_receipt(space: Space, target: Target, action: str, *, actor: Actor, **members: Any) -> None:
    """Writes a receipt that Audit finds from every conversation that the target covers now.

    `members` are passed on to `write_receipt`.
    """
    # A customer's task may be shared, and the other conversations in it are not theirs.
    keys = keys_of([target]) if target.is_handle else with_relatives(keys_of([target]))
    if target.handle:
        # After an erasure nothing else leads from an id's bare value to its customer.
        keys.add(value_key(space, target.handle.value))
    receipt = write_receipt(
        space.id, action, actor=actor, target=str(target), conversation_key=target.conversation_key, **members
    )
    link_receipt(receipt, keys)


def ensure_row(space: Space, target: Target) -> None:
    """A conversation or task needs a row to carry its marks, even before anything is sent under it."""
    if not target.is_handle:
        ensure_conversations(space, [Anchor(target.key, Conversation.Kind(target.kind))])
