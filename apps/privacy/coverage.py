"""What a target has: which conversations it reaches, and how many turns and messages are in them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from django.db import transaction
from django.db.models import Count, Exists, OuterRef, Q

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.conversations.customers import all_keys_of, customers_in
from apps.conversations.models import HandleLink, Message
from apps.conversations.selectors import is_held
from apps.core.chunks import in_chunks
from apps.privacy.models import LegalHold
from apps.privacy.selectors import holds_on_any
from apps.privacy.targets import Target, customer_target, keys_of, namesakes, write_target_receipt
from apps.spaces.models import Space
from apps.turns.models import Turn


@dataclass(frozen=True)
class Scope:
    keys: set[UUID]
    # Tasks that other people's conversations are part of. Only rows with no conversation are covered.
    shared: set[UUID]

    @property
    def whole(self) -> set[UUID]:
        return self.keys - self.shared


@dataclass
class Contents:
    # The conversations, and tasks without one, that have a turn or a message.
    keys: set[UUID] = field(default_factory=set)
    turns: int = 0
    messages: int = 0
    pointer_turns: int = 0
    held_turns: int = 0
    held_messages: int = 0

    @property
    def free_turns(self) -> int:
        return self.turns - self.held_turns

    @property
    def free_messages(self) -> int:
        return self.messages - self.held_messages


@dataclass(frozen=True)
class Preview:
    contents: Contents
    holds: list[LegalHold]
    scope: Scope


def scope_of(target: Target) -> Scope:
    keys = keys_of([target])
    return Scope(keys, shared_tasks(keys, keys) if target.is_handle else set())


def shared_tasks(among: Collection[UUID], theirs: Collection[UUID]) -> set[UUID]:
    """The tasks in `among` that include a customer's conversation other than those in `theirs`."""
    shared = set()
    names_a_person = Exists(HandleLink.objects.filter(conversation_id=OuterRef("conversation_id")))
    for chunk in in_chunks(among):
        for model in (Turn, Message):
            named = model.objects.filter(names_a_person, task_id__in=chunk)
            pairs = named.values_list("task_id", "conversation_id").distinct()
            shared |= {task for task, conversation in pairs if conversation not in theirs}
    return shared


def contents_of(space: Space, scope: Scope) -> Contents:
    """Counts what is stored, expired or not: a hold or an erasure acts on both."""
    contents = Contents()
    held = Count("id", filter=is_held(space))
    pointers = Count("id", filter=Q(cohort__content_mode="pointer") & ~is_held(space))
    for column, keys in (("conversation_id", scope.keys), ("task_id", scope.whole)):
        for chunk in in_chunks(keys):
            turns, messages = (
                model.objects.filter(Q((f"{column}__in", chunk))).values("conversation_id")
                for model in (Turn, Message)
            )
            rows = [
                *turns.annotate(turns=Count("id"), held_turns=held, pointer_turns=pointers),
                *messages.annotate(messages=Count("id"), held_messages=held),
            ]
            for row in rows:
                key = row.pop("conversation_id")
                if column == "conversation_id" or key not in scope.keys:
                    contents.keys.add(key)
                    for name, count in row.items():
                        setattr(contents, name, getattr(contents, name) + count)
    return contents


def conversation_count(space: Space, target: Target) -> int:
    return len(contents_of(space, scope_of(target)).keys)


def preview(space: Space, targets: Sequence[Target]) -> Preview:
    scopes = [scope_of(target) for target in targets]
    keys = set().union(*(scope.keys for scope in scopes))
    scope = Scope(keys, keys.difference(*(scope.whole for scope in scopes)))
    holds = holds_on_any(space, keys | {target.key for target in targets})
    return Preview(contents_of(space, scope), holds, scope)


def other_handles(space: Space, target: Target, scope: Scope, *, actor: Actor) -> list[Target]:
    """Handles that may be the same person's: those in the same conversations, and the same id in other scopes."""
    nearby = [*map(customer_target, customers_in(space, scope.whole)), *namesakes(space, target)]
    own = all_keys_of([target.key])
    handles = list({handle.key: handle for handle in nearby if handle.key not in own}.values())
    with transaction.atomic():
        write_target_receipt(
            space,
            target,
            "erasure.previewed",
            kind=Receipt.Kind.QUALITY,
            actor=actor,
            detail={"handles": len(handles)},
        )
    return handles
