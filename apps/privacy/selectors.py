from collections.abc import Collection, Iterable
from uuid import UUID

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from apps.conversations.customers import customer_keys_in
from apps.conversations.models import Message
from apps.conversations.selectors import with_aliases
from apps.core.chunks import in_chunks
from apps.core.errors import NotFound
from apps.privacy.models import Erasure, LegalHold, Reach, ValueDrop
from apps.spaces.models import Space
from apps.turns.models import Turn

NEWEST_HOLDS = ("-created_at", "-id")
NEWEST_REQUESTS = ("-requested_at", "-id")


def holds_on(space: Space, conversation_key: UUID, *, with_released: bool = False) -> list[LegalHold]:
    """The active holds that cover a conversation or task, oldest first; `with_released=True` adds the rest.

    A hold covers it by naming it, one of its aliases, a task that it is part of, or a handle seen in any of them.
    """
    return holds_on_any(space, [conversation_key], with_released=with_released)


def holds_on_any(
    space: Space, keys: Iterable[UUID], *, with_released: bool = False, has_aliases: bool = False
) -> list[LegalHold]:
    """With `has_aliases=True`, `keys` already include their aliases, which are not looked up again."""
    holds = space.legal_holds.all() if with_released else space.legal_holds.filter(released_at=None)
    if not holds.exists():
        return []
    covering = set(keys) if has_aliases else with_aliases(keys)
    # These are separate queries because PostgreSQL reads the whole table for an OR of subqueries.
    for chunk in in_chunks(list(covering)):
        for model in (Turn, Message):
            tasks = model.objects.filter(conversation_id__in=chunk).values_list("task_id", flat=True)
            covering.update(filter(None, tasks.distinct()))
    found: set[LegalHold] = set()
    for chunk in in_chunks(covering | customer_keys_in(covering)):
        found.update(holds.filter(target_key__in=chunk))
    return sorted(found, key=lambda hold: hold.created_at)


def holds_of(space: Space, status: str | None = None) -> QuerySet[LegalHold]:
    return space.legal_holds.filter(**({"released_at__isnull": status == "active"} if status else {}))


def hold_in(space: Space, hold_id: UUID) -> LegalHold:
    if hold := space.legal_holds.filter(id=hold_id).first():
        return hold
    raise NotFound(_("There is no such legal hold."))


def erasure_in(space: Space, request_id: UUID) -> Erasure:
    if erasure := space.erasures.filter(id=request_id).first():
        return erasure
    raise NotFound(_("There is no such erasure."))


def drop_in(space: Space, drop_id: UUID) -> ValueDrop:
    if drop := space.value_drops.filter(id=drop_id).first():
        return drop
    raise NotFound(_("There is no such request to drop values."))


def erasures_waiting_on(space: Space, keys: Collection[UUID]) -> list[Erasure]:
    """The erasures that have not finished with one of these conversations or tasks."""
    uncleared = Reach.objects.filter(erasure__space=space, cleared=False).values_list("erasure_id", "key")
    ids = {erasure_id for erasure_id, key in uncleared if key in keys}
    return list(space.erasures.filter(id__in=ids).order_by("requested_at"))


def holds_keeping(erasure: Erasure) -> list[LegalHold]:
    """The active holds on its target or on anything that it reaches."""
    return holds_on_any(erasure.space, [erasure.target_key, *erasure.reach.values_list("key", flat=True)])
