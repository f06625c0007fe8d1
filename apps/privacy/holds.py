"""Legal holds. A hold sets `held` on conversations and handles, and every deletion checks that column."""

from collections.abc import Iterable
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.conversations.customers import all_keys_of, conversations_named_after
from apps.conversations.identity import contact_in
from apps.conversations.marks import hold_customers, mark_held
from apps.conversations.models import Message
from apps.conversations.selectors import held_keys, with_aliases
from apps.core.chunks import in_chunks
from apps.core.db.locks import lock_content
from apps.core.errors import Conflict
from apps.core.text import clean_reason
from apps.privacy.models import Erasure, LegalHold, Reach, TargetKind
from apps.privacy.selectors import hold_in
from apps.privacy.targets import Target, ensure_row, keys_of, write_target_receipt
from apps.spaces.models import Space
from apps.turns.models import Turn


def target_of(row: LegalHold | Erasure) -> Target:
    return Target(row.target_kind, row.target_key, getattr(row, "target_label", ""))


@transaction.atomic
def place_hold(space: Space, target: Target, *, reason: str, actor: Actor, **columns: Any) -> LegalHold:
    """Waits for any batch that is being deleted. No later batch deletes what it covers."""
    reason = _clean(reason)
    lock_content(space.id)
    hold = space.legal_holds.create(
        target_kind=target.kind,
        target_key=target.key,
        target_label=target.label,
        reason=reason,
        created_by=actor.label,
        **columns,
    )
    ensure_row(space, target)
    if target.is_handle:
        hold_customers(space, [target.key])
        mark_held(space, _named_after(space, [hold]))
    else:
        mark_held(space, keys_of([target]))
    write_target_receipt(
        space, target, "legal_hold.created", actor=actor, detail={"hold_id": hold.id}, note=reason
    )
    return hold


@transaction.atomic
def release_hold(space: Space, hold_id: UUID, *, reason: str, actor: Actor) -> LegalHold:
    """What no other hold covers expires as usual, and the erasures that waited for it go on."""
    reason = _clean(reason)
    lock_content(space.id)
    hold = hold_in(space, hold_id)
    if hold.released_at:
        raise Conflict(_("This hold was already released."))
    hold.released_at, hold.released_by, hold.release_reason = timezone.now(), actor.label, reason
    hold.save()

    active = space.legal_holds.filter(released_at=None).only("target_kind", "target_key", "target_label")
    targets = [target_of(other) for other in active]
    still_held = keys_of(targets) | _named_after(space, active)
    marked = set(space.handle_marks.filter(held=True).values_list("id", flat=True))
    for chunk in in_chunks(marked - all_keys_of(target.key for target in targets if target.is_handle)):
        space.handle_marks.filter(id__in=chunk).update(held=False)
    for chunk in in_chunks(set(held_keys(space).values_list("id", flat=True)) - still_held):
        space.conversations.filter(id__in=chunk).update(held=False)
        Reach.objects.filter(_sharing_rows_with(chunk)).update(cleared=False)

    waiting = Q(id__in=Reach.objects.filter(cleared=False).values("erasure_id")) | ~Q(retained={})
    space.erasures.filter(waiting).update(due_at=timezone.now())
    write_target_receipt(
        space, target_of(hold), "legal_hold.released", actor=actor, detail={"hold_id": hold.id}, note=reason
    )
    return hold


def _named_after(space: Space, holds: Iterable[LegalHold]) -> set[UUID]:
    """A conversation may later be named after a held phone or address, and no message need link it to them."""
    contacts = (contact_in(hold.target_label) for hold in holds if hold.target_kind == TargetKind.HANDLE)
    return with_aliases(key for contact in contacts for key in conversations_named_after(space, contact))


def _sharing_rows_with(keys: list[UUID]) -> Q:
    """These conversations and their tasks, or the reverse: a held task can keep an erased conversation's rows."""
    sharing = Q(key__in=keys)
    for model in (Turn, Message):
        sharing |= Q(key__in=model.objects.filter(task_id__in=keys).values("conversation_id"))
        sharing |= Q(key__in=model.objects.filter(conversation_id__in=keys).values("task_id"))
    return sharing


def _clean(reason: str) -> str:
    """The protocol allows a reason of one character, which has nothing to mask."""
    return reason.strip() if 0 < len(reason.strip()) < 3 else clean_reason(reason)
