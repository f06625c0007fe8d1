from collections.abc import Collection
from typing import Any
from uuid import UUID

import msgspec
from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.conversations.customers import all_keys_of
from apps.conversations.marks import erased_before, mark_erased
from apps.conversations.models import HandleMark, LateLink
from apps.core.db import bulk
from apps.core.db.locks import lock_content
from apps.core.text import clean_reason
from apps.privacy.batches import BATCH, locked_batch
from apps.privacy.coverage import Scope, scope_of, shared_tasks
from apps.privacy.erasure.spellings import spelling_of
from apps.privacy.exports.removal import delete_packages_with
from apps.privacy.holds import target_of
from apps.privacy.models import Erasure, Reach, TargetKind
from apps.privacy.targets import Target, ensure_row, write_target_receipt
from apps.spaces.models import Space


@transaction.atomic
def request_erasure(space: Space, target: Target, *, reason: str = "", actor: Actor) -> Erasure:
    """A job does the deleting. Meanwhile, intake already discards the target's data that arrives late."""
    reason = clean_reason(reason) if reason else ""
    lock_content(space.id)
    erasure = space.erasures.create(reason=reason, requested_by=actor.label, **columns_of(target))
    mark_target(erasure)
    write_target_receipt(space, target, "privacy.forget", actor=actor, detail={"request_id": erasure.id})
    return erasure


def columns_of(target: Target) -> dict[str, Any]:
    columns = {"target_kind": target.kind, "target_key": target.key}
    if target.handle and spelling_of(target.handle):
        return columns | {"sought": msgspec.json.encode(target.handle).decode(), "awaits_search": True}
    return columns


def mark_target(erasure: Erasure) -> None:
    """Needs the space's exclusive content lock."""
    space, target = erasure.space, target_of(erasure)
    ensure_row(space, target)
    for key in all_keys_of([target.key]) if target.is_handle else ():
        HandleMark.objects.get_or_create(id=key, space=space)
        mark = HandleMark.objects.filter(erased_before(erasure.requested_at), id=key)
        mark.update(erased_at=erasure.requested_at, erased_with=None if key == target.key else target.key)

    # An earlier erasure of this target deleted its links, but its conversations may have continued since.
    still_there = Exists(space.conversations.filter(id=OuterRef("key")))
    earlier = Reach.objects.filter(still_there, erasure__target_key=target.key)
    scope = scope_of(target)
    before = dict(earlier.values_list("key", "shared"))
    shared = scope.shared | {key for key, was_shared in before.items() if was_shared}
    extend(erasure, Scope(scope.keys | before.keys(), shared))


def extend(erasure: Erasure, scope: Scope) -> None:
    rows = [
        {"erasure_id": erasure.id, "key": key, "shared": key in scope.shared} for key in sorted(scope.keys)
    ]
    bulk.insert_new(Reach, rows)
    mark_erased(erasure.space, scope.whole, erasure.requested_at)
    delete_packages_with(erasure.space, {erasure.target_key, *scope.whole}, "erasure")


def take_late_links() -> None:
    """Gives each erasure the conversations that intake has since tied to its target."""
    for space_id in set(LateLink.objects.values_list("space_id", flat=True)):
        with locked_batch(space_id):
            links = list(LateLink.objects.filter(space_id=space_id).order_by("id")[:BATCH])
            for erased_key in dict.fromkeys(link.erased_key for link in links):
                keys = {link.key for link in links if link.erased_key == erased_key}
                reaching = Reach.objects.filter(key=erased_key).values("erasure_id")
                wider = HandleMark.objects.filter(id=erased_key).values("erased_with")
                aimed_at_it = Q(target_key=erased_key) | Q(target_key__in=wider)
                for erasure in Erasure.objects.filter(aimed_at_it | Q(id__in=reaching)):
                    _reopen(erasure, keys)
            LateLink.objects.filter(id__in=[link.id for link in links]).delete()


def _reopen(erasure: Erasure, keys: Collection[UUID]) -> None:
    theirs = {*keys, *erasure.reach.values_list("key", flat=True)}
    shared = shared_tasks(keys, theirs) if erasure.target_kind == TargetKind.HANDLE else set()
    extend(erasure, Scope(set(keys), shared))
    Erasure.objects.filter(id=erasure.id).update(due_at=timezone.now())


def write_request_receipt(erasure: Erasure, action: str, actor: Actor, **detail: object) -> None:
    target = target_of(erasure)
    write_receipt(
        erasure.space_id,
        action,
        actor=actor,
        target=str(target),
        conversation_key=target.conversation_key,
        detail={"request_id": erasure.id, **detail},
    )
