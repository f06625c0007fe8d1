"""Opens and closes requests. `decisions` applies them, and `rule` keeps the open ones up to date."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from uuid import UUID

import msgspec
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils import timezone

from apps.access.bindings import Binding
from apps.access.models import AccessRequest, Consent, User
from apps.access.services.history import record_change
from apps.access.ties import Ties
from apps.audit.actors import Actor, system
from apps.audit.services import write_receipt
from apps.spaces.models import Key, Source, Space
from apps.spaces.services.keys import revoke_key

Kind = AccessRequest.Kind
Status = AccessRequest.Status

RULE = system("two-person rule")
# Sent with `request`, `event` and `by`, inside the transaction. The approvals app tells those concerned.
request_changed = Signal()


def author_of(actor: Actor) -> User | None:
    """Returns the person who acts. The operator and the identity provider are trusted, and need no request."""
    return User.objects.get(id=actor.id) if actor.kind == "person" else None


def open_request(
    kind: Kind,
    spaces: Sequence[Space],
    *,
    author: User,
    subject: User | None = None,
    key: Key | None = None,
    source: Source | None = None,
    source_change: Mapping[str, Any] | None = None,
    roles: Sequence[Binding] = (),
    reason: str = "",
    actor: Actor,
) -> AccessRequest:
    """Asking for what already waits returns that request. A new link or another change replaces it."""
    asked = msgspec.to_builtins(list(roles))
    same = pending(kind=kind, subject=subject, key=key, source=source)
    for earlier in same.filter(author=author) if kind == Kind.CONFIRMATION else same:
        same_roles = sorted(earlier.roles, key=str) == sorted(asked, key=str)
        if kind != Kind.LINK and same_roles and earlier.source_change == source_change:
            return earlier
        _supersede(earlier, actor)

    ties = Ties()
    hands = set().union(*(ties.hands_on([author.id], space) for space in spaces))
    request = AccessRequest.objects.create(
        kind=kind.value,
        author=author,
        tied_ids=sorted(map(str, hands - {author.id})),
        subject=subject,
        key=key,
        source=source,
        source_change=source_change,
        roles=asked,
        reason=reason,
    )
    ask_in(request, spaces)
    if subject:
        detail = {"request_id": str(request.id), "kind": kind.value}
        record_change(subject, "requested", actor=actor, reason=reason, detail=detail)
    record(request, "request.made", actor=actor, note=reason)
    announce(request, "proposed", actor)
    return request


def ask_in(request: AccessRequest, spaces: Iterable[Space]) -> None:
    Consent.objects.bulk_create(Consent(request=request, space=space) for space in spaces)


def pending(**matching: Any) -> QuerySet[AccessRequest]:
    return AccessRequest.objects.filter(status=Status.PENDING, **matching).order_by("created_at")


def supersede_all(*, actor: Actor, **matching: Any) -> None:
    for request in pending(**matching):
        _supersede(request, actor)


def _supersede(request: AccessRequest, actor: Actor) -> None:
    if request.kind == Kind.ROLES:
        # An invitation outlives a change of mind about its roles. Without them it opens nothing guarded.
        request.links.update(request=None)
    close(request, Status.WITHDRAWN, actor=actor)


def close(
    request: AccessRequest,
    status: Status,
    *,
    reason: str = "",
    actor: Actor,
    detail: Mapping[str, object] | None = None,
) -> None:
    """Records the decision. The link or key of a request that is not applied never works."""
    request.status, request.decision_reason, request.applies_at = status.value, reason, None
    request.decided_by, request.decided_by_label = author_of(actor), actor.label
    request.decided_at = timezone.now()
    request.save()
    if status != Status.APPLIED:
        _void_what_waited(request, actor)
    receipts = record(request, f"request.{status.value}", actor=actor, note=reason, detail=detail)
    for space_id, receipt_id in receipts.items():
        request.consents.filter(space_id=space_id).update(receipt_id=receipt_id)
    announce(request, "decided", actor)


def record(
    request: AccessRequest,
    action: str,
    *,
    actor: Actor,
    note: str = "",
    detail: Mapping[str, object] | None = None,
) -> dict[UUID, UUID]:
    """Writes a receipt in each space that the request concerns, and returns their ids by space."""
    facts = {
        "type": request.kind,
        "author_id": request.author_id,
        "email": request.subject and request.subject.email,
        "key_id": request.key_id,
        "source_id": request.source_id,
        "change": msgspec.json.encode(request.source_change).decode() if request.source_change else None,
        "roles": msgspec.json.encode(request.roles).decode() if request.roles else None,
        **(detail or {}),
    }
    return {
        space_id: write_receipt(
            space_id, action, actor=actor, target=f"request:{request.id}", detail=facts, note=note
        ).receipt_id
        for space_id in request.consents.order_by("space_id").values_list("space_id", flat=True)
    }


def announce(request: AccessRequest, event: str, actor: Actor) -> None:
    by = UUID(actor.id) if actor.kind == "person" else None
    request_changed.send(AccessRequest, request=request, event=event, by=by)


def _void_what_waited(request: AccessRequest, actor: Actor) -> None:
    request.links.all().delete()
    if key := Key.objects.filter(id=request.key_id, revoked_at=None).first():
        revoke_key(key, reason="Its request was not approved.", actor=actor)
