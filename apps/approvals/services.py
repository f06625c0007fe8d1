from typing import Any

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.approvals import policy
from apps.approvals.changes import changes_between, is_sensitive
from apps.approvals.models import Diff
from apps.audit.services import write_receipt
from apps.core.canonical import digest
from apps.core.errors import Conflict, Forbidden, Invalid
from apps.core.text import clean_reason
from apps.spaces import documents
from apps.spaces.models import Space
from apps.spaces.services.documents import lock_documents, put_in_force
from apps.webhooks import feed


@transaction.atomic
def propose(
    space: Space,
    document_type: str,
    body: object,
    *,
    reason: str,
    base_version: int | None = None,
    author: Person,
) -> Diff:
    """`body` is the whole new document. `base_version` is the version that the author edited."""
    policy.require_writer(author, space, document_type)
    if body is None:
        raise Invalid("document", _("required"))
    document, reason = documents.parse(document_type, body), clean_reason(reason)
    space = lock_documents(space.id)
    _check_references(space, document)
    current = space.version_of(document_type)
    if base_version is not None and base_version < current:
        raise Conflict(
            _("This document has changed since you opened it. Start again from the current version.")
        )

    before = space.document(document_type)
    diff = Diff.objects.create(
        space=space,
        type=document_type,
        before=documents.as_json(before),
        document=documents.as_json(document),
        base_version=current,
        sensitive=is_sensitive(changes_between(space, document_type, before, document)),
        reason=reason,
        author=author.user,
    )
    _record(diff, "config.proposed", author, reason)
    return diff


@transaction.atomic
def approve(diff: Diff, *, approver: Person) -> Diff:
    diff = _lock_pending(diff, approver)
    if refusal := policy.why_not_approver(approver, diff):
        raise Forbidden(refusal)
    if diff.is_stale:
        raise Conflict(_("This diff is stale: the document has changed since it was proposed."))
    diff.applied_version = put_in_force(
        diff.space, diff.type, documents.parse(diff.type, diff.document), diff.id
    )
    return _decide(diff, Diff.Status.APPLIED, approver)


@transaction.atomic
def reject(diff: Diff, *, reason: str | None = None, reviewer: Person) -> Diff:
    diff = _lock_pending(diff, reviewer)
    return _decide(diff, Diff.Status.REJECTED, reviewer, clean_reason(reason) if reason else "")


def _check_references(space: Space, document: Any) -> None:
    if isinstance(document, documents.Recording):
        known = set(space.sources.values_list("id", flat=True))
        if any(entry.source_id not in known for entry in document.sources):
            raise Invalid("document.sources", _("names a source that is not in this space"))


def _lock_pending(diff: Diff, person: Person) -> Diff:
    """The diff as it is now, on its space as it is now."""
    policy.require_writer(person, diff.space, diff.type)
    diff = lock_documents(diff.space_id).diffs.get(id=diff.id)
    if diff.status != Diff.Status.PENDING:
        raise Conflict(_("This diff was already decided."))
    return diff


def _decide(diff: Diff, status: Diff.Status, person: Person, reason: str = "") -> Diff:
    diff.status, diff.decision_reason = status.value, reason
    diff.decided_by, diff.decided_at = person.user, timezone.now()
    diff.save(update_fields=["status", "applied_version", "decided_by", "decided_at", "decision_reason"])
    _record(diff, f"config.{status.value}", person, reason)
    return diff


def _record(diff: Diff, action: str, person: Person, reason: str) -> None:
    facts = {"type": diff.type, "sensitive": diff.sensitive, "version": diff.applied_version}
    detail = facts | {"author_id": diff.author_id, "document": digest(diff.document)}
    write_receipt(
        diff.space_id, action, actor=person.actor, target=f"diff:{diff.id}", detail=detail, note=reason
    )
    data = facts | {"diff_id": diff.id, "status": str(diff.status)}
    feed.publish(diff.space, "diff.decided" if diff.decided_at else "diff.proposed", [data])
