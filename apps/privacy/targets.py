"""What a hold or an erasure is aimed at."""

from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID

from django.utils.translation import gettext as _

from apps.conversations.handles import Handle, handle_key, normalised
from apps.conversations.models import Alias, Conversation, HandleLink
from apps.conversations.selectors import (
    Anchor,
    conversation_key,
    linked_to,
    open_handle,
    task_key,
    with_aliases,
)
from apps.conversations.services import ensure_conversations
from apps.conversations.typed_handles import typed_handles
from apps.core.chunks import in_chunks
from apps.core.errors import Invalid
from apps.privacy.models import TargetKind
from apps.spaces.models import Space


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


def handle_target(space: Space, handle: Handle, field: str = "handle") -> Target:
    handle = normalised(handle, field)
    return Target("handle", handle_key(space, handle), _label_of(handle), handle)


def typed_target(space: Space, text: str, field: str) -> Target:
    """Of the ways to read a typed phone or e-mail, the first that was ever seen here, or else the likeliest."""
    targets = [handle_target(space, handle, field) for handle in typed_handles(space, text, field)]
    if not targets:
        raise Invalid(field, _("write a phone number or an e-mail address"))
    return next((target for target in targets if linked_to([target.key])), targets[0])


def target_by_key(space: Space, key: UUID) -> Target | None:
    """A conversation, task or handle that this space has, from its keyed hash alone."""
    if conversation := space.conversations.filter(id=key).first():
        return Target("task" if conversation.kind == Conversation.Kind.TASK else "conversation", key)
    if Alias.objects.filter(alias_key=key, conversation__space=space).exists():
        return Target("conversation", key)
    link = HandleLink.objects.filter(handle_key=key, conversation__space=space).first()
    return handle_target(space, open_handle(space, link)) if link else None


def _label_of(handle: Handle) -> str:
    if handle.type in ("phone_e164", "email"):
        return handle.value
    return f"{handle.value} ({', '.join(filter(None, [handle.type, handle.scope]))})"


def keys_of(targets: Iterable[Target]) -> set[UUID]:
    """The conversations and tasks of these targets as of now, under every id that they go by."""
    targets = list(targets)
    named = {target.key for target in targets if not target.is_handle}
    return with_aliases(named | linked_to(target.key for target in targets if target.is_handle))


def ensure_row(space: Space, target: Target) -> None:
    """A conversation or task needs a row to carry its marks, even before anything is sent under it."""
    if not target.is_handle:
        ensure_conversations(space, [Anchor(target.key, Conversation.Kind(target.kind))])


def handles_seen_in(space: Space, keys: Iterable[UUID]) -> list[Target]:
    links = {
        link.handle_key: link
        for chunk in in_chunks(keys)
        for link in HandleLink.objects.filter(conversation_id__in=chunk)
    }
    targets = [handle_target(space, open_handle(space, link)) for link in links.values()]
    return sorted(targets, key=lambda target: target.label)
