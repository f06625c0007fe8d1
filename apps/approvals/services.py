from typing import Any
from uuid import UUID, uuid5

import msgspec
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.access.models import AccessRequest
from apps.access.services import requests
from apps.access.ties import Ties
from apps.approvals import notices, policy, sandbox, selectors
from apps.approvals.changes import changes_between, is_sensitive
from apps.approvals.models import Comment, Diff, Notice
from apps.audit.services import write_receipt
from apps.core.crypto.canonical import digest
from apps.core.db.locks import lock
from apps.core.errors import Conflict, Forbidden, Invalid
from apps.core.text import clean_reason
from apps.privacy import second_pass
from apps.spaces import documents
from apps.spaces.models import Space
from apps.spaces.services.documents import lock_documents, put_in_force
from apps.webhooks import feed
from apps.webhooks.selectors import DOCUMENT as WEBHOOK_DOCUMENT
from apps.webhooks.services import follow_document


class AlreadyInForce(Conflict):
    """It carries a diff that is never stored, whose id stands for that version of the document."""

    def __init__(self, unsaved: Diff) -> None:
        super().__init__(_("These settings are already in force."))
        unsaved.id, unsaved.applied_version = _id_in_force(unsaved.space, unsaved.type), unsaved.base_version
        self.unsaved = unsaved


def refuse_what_is_in_force(space: Space, diff_id: UUID, person: Person) -> None:
    """Raises `AlreadyInForce` again for the id that it gave, so that "propose, then approve" is safe to repeat."""
    for document_type in policy.writable_types(person, space):
        if diff_id == _id_in_force(space, document_type):
            _draft_of(space, document_type, space.document(document_type), person)


def draft(space: Space, document_type: str, body: object, *, author: Person) -> Diff:
    """Validates `body`, which is a whole document, and returns the diff that it would make without saving it."""
    policy.require_writer(author, space, document_type)
    if body is None:
        raise Invalid("document", _("required"))
    before, document = space.document(document_type), documents.parse(document_type, body)
    _check_applicable(space, before, document)
    return Diff(
        space=space,
        type=document_type,
        before=documents.as_json(before),
        document=documents.as_json(document),
        base_version=space.version_of(document_type),
        sensitive=is_sensitive(changes_between(space, document_type, before, document)),
        author=author.user,
        coauthor_ids=[str(author.token_issuer_id)] if author.token_issuer_id else [],
    )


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
    """`body` is the whole new document. `base_version` is the version that the author edited.

    If the same document is already waiting, this returns that diff. If it is in force, it raises `AlreadyInForce`.
    """
    diff = draft(lock_documents(space.id), document_type, body, author=author)
    _require_a_change(diff)
    return _submit(diff, clean_reason(reason), base_version, author)


@transaction.atomic
def restore(
    space: Space,
    document_type: str,
    version: int,
    *,
    reason: str,
    base_version: int | None = None,
    author: Person,
) -> Diff:
    """Proposes a document as it stood at any version. It is approved like any other diff."""
    policy.require_writer(author, space, document_type)
    space = lock_documents(space.id)
    diff = _draft_of(space, document_type, selectors.document_at(space, document_type, version), author)
    diff.restores_version = version
    diff.rollback_of = space.diffs.filter(applied_version=diff.base_version).order_by("decided_at").first()
    return _submit(diff, clean_reason(reason), base_version, author)


@transaction.atomic
def roll_back(diff: Diff, *, reason: str, author: Person) -> Diff:
    """Proposes undoing the diff that is in force."""
    diff = _lock(diff, author)
    if diff.status != Diff.Status.APPLIED:
        raise Conflict(_("Only a diff that was applied can be rolled back."))
    if not diff.is_in_force:
        raise Conflict(_("The document has changed since this diff. Restore a version from its history."))
    return restore(diff.space, diff.type, diff.base_version, reason=reason, author=author)


@transaction.atomic
def propose_from_sandbox(
    production: Space, document_type: str, *, reason: str, base_version: int | None = None, author: Person
) -> Diff:
    production = lock_documents(production.id)
    copy = sandbox.copy_for(author, production, document_type)
    diff = _draft_of(production, document_type, copy.document, author)
    diff.from_sandbox = True
    return _submit(diff, clean_reason(reason), base_version, author)


@transaction.atomic
def propose_again(stale: Diff, *, author: Person) -> Diff:
    """Replaces a stale diff with one that makes the same edits to the current version."""
    stale = _lock_pending(stale, author)
    if not stale.is_stale:
        raise Conflict(_("This diff is not stale: it can be approved as it is."))
    diff = _draft_of(stale.space, stale.type, selectors.on_current_version(stale), author)
    diff.replaces, diff.tied_ids = stale, stale.tied_ids
    diff.coauthor_ids = sorted({*diff.coauthor_ids, *map(str, stale.author_ids)})
    _decide(stale, Diff.Status.WITHDRAWN, author)
    return _submit(diff, stale.reason, None, author)


@transaction.atomic
def approve(diff: Diff, *, approver: Person) -> Diff:
    diff = _lock_pending(diff, approver)
    diff.sensitive = policy.needs_security(diff)
    if refusal := policy.why_not_approver(approver, diff):
        raise Forbidden(refusal)
    if diff.is_stale:
        raise Conflict(_("This diff is stale: the document has changed since it was proposed."))
    before, document = diff.sides
    _check_applicable(diff.space, before, document)
    if diff.changes_nothing:
        # Version 0.2.0 stored such diffs. A new version would make the other pending diffs stale, and anyone can approve this one.
        diff.applied_version = diff.base_version
    else:
        diff.applied_version = put_in_force(diff.space, diff.type, document, diff.id)
    if diff.type == WEBHOOK_DOCUMENT:
        follow_document(diff.space, before, document)
    return _decide(diff, Diff.Status.APPLIED, approver)


@transaction.atomic
def reject(diff: Diff, *, reason: str | None = None, reviewer: Person) -> Diff:
    diff = _lock_pending(diff, reviewer)
    if not policy.may_reject(reviewer, diff):
        if reviewer.user.is_service:
            raise Forbidden(_("A service account can close only its own changes."))
        raise Forbidden(_("This change is sensitive, so it needs someone with the security role."))
    return _decide(diff, Diff.Status.REJECTED, reviewer, reason)


@transaction.atomic
def withdraw(diff: Diff, *, reason: str | None = None, author: Person) -> Diff:
    if diff.author_id != author.user.id:
        raise Forbidden(_("Only its author can withdraw a diff. Others reject it."))
    return _decide(_lock_pending(diff, author), Diff.Status.WITHDRAWN, author, reason)


@transaction.atomic
def comment(diff: Diff, text: str, *, author: Person) -> Comment:
    policy.require_reader(author, diff.space, diff.type)
    added = diff.comments.create(author=author.user, text=clean_reason(text, "text"))
    notices.announce(diff, Notice.Kind.COMMENTED, by=author.user.id)
    write_receipt(
        diff.space_id,
        "config.commented",
        actor=author.actor,
        target=f"diff:{diff.id}",
        detail={"type": diff.type, "comment_id": added.id},
        note=added.text,
    )
    return added


@transaction.atomic
def comment_on_request(request: AccessRequest, text: str, *, author: Person) -> Comment:
    lock("people")  # It orders the receipts of a request that concerns several spaces.
    added = request.comments.create(author=author.user, text=clean_reason(text, "text"))
    notices.announce(request, Notice.Kind.COMMENTED, by=author.user.id)
    detail = {"comment_id": added.id}
    requests.record(request, "request.commented", actor=author.actor, note=added.text, detail=detail)
    return added


def _draft_of(space: Space, document_type: str, document: Any, author: Person) -> Diff:
    """Drafts a diff from a restored or copied document, and refuses it if it would change nothing."""
    diff = draft(space, document_type, documents.as_json(document), author=author)
    _require_a_change(diff)
    return diff


def _id_in_force(space: Space, document_type: str) -> UUID:
    return uuid5(space.id, f"{document_type}:{space.version_of(document_type)}")


def _require_a_change(diff: Diff) -> None:
    if diff.changes_nothing:
        raise AlreadyInForce(diff)


def _check_applicable(space: Space, before: Any, document: Any) -> None:
    if isinstance(document, documents.Alerts):
        for rule_id, rule in document.rules.items():
            if rule.source_id and not space.sources.filter(id=rule.source_id).exists():
                raise Invalid(
                    f"document.rules.{rule_id}.source_id", _("names a source that is not in this space")
                )
    if not isinstance(document, documents.Recording):
        return
    known = set(space.sources.values_list("id", flat=True))
    if any(entry.source_id not in known for entry in document.sources):
        raise Invalid("document.sources", _("names a source that is not in this space"))
    if document.pii_model and not before.pii_model:
        second_pass.require_available()


def _submit(diff: Diff, reason: str, base_version: int | None, author: Person) -> Diff:
    if base_version is not None and base_version < diff.base_version:
        raise Conflict(
            _("This document has changed since you opened it. Start again from the current version.")
        )
    if not diff.replaces:
        for waiting in selectors.open_diffs(diff.space, diff.type):
            if waiting.sides[1] == diff.sides[1]:
                waiting.was_already_waiting = True
                return waiting
    diff.reason = reason
    tied = Ties().hands_on(diff.author_ids, diff.space) - diff.author_ids
    diff.tied_ids = sorted({*diff.tied_ids, *map(str, tied)})
    diff.save(force_insert=True)
    notices.queue_proposal(diff)
    origin = {
        "restores_version": diff.restores_version,
        "replaces": diff.replaces_id,
        "from_sandbox": diff.from_sandbox or None,
        "token_issuer_id": author.token_issuer_id,
    }
    _record(diff, "config.proposed", author, reason, origin)
    return diff


def _lock(diff: Diff, person: Person) -> Diff:
    """Locks the space's documents, then reads the diff and its space again."""
    policy.require_writer(person, diff.space, diff.type)
    return lock_documents(diff.space_id).diffs.get(id=diff.id)


def _lock_pending(diff: Diff, person: Person) -> Diff:
    diff = _lock(diff, person)
    if not diff.is_pending:
        raise Conflict(_("This diff was already decided."))
    return diff


def _decide(diff: Diff, status: Diff.Status, person: Person, reason: str | None = None) -> Diff:
    roles = policy.approving_roles(diff) if status == Diff.Status.APPLIED else policy.proposing_roles(diff)
    diff.decider_standing = msgspec.to_builtins(policy.standing_of(person.user, diff, roles))
    diff.status, diff.decision_reason = status.value, clean_reason(reason) if reason else ""
    diff.decided_by, diff.decided_at = person.user, timezone.now()
    diff.save()
    notices.announce(diff, Notice.Kind.DECIDED, by=person.user.id)
    standing = {f"decider_{name}": value or None for name, value in diff.decider_standing.items()}
    overrides = standing.pop("decider_overrides") or ()
    standing["override_receipts"] = ",".join(override["receipt_id"] for override in overrides) or None
    _record(diff, f"config.{status.value}", person, diff.decision_reason, standing)
    return diff


def _record(diff: Diff, action: str, person: Person, reason: str, more: dict[str, Any]) -> None:
    facts = {"type": diff.type, "sensitive": diff.sensitive, "version": diff.applied_version}
    detail = facts | more | {"author_id": diff.author_id, "document": digest(diff.document)}
    write_receipt(
        diff.space_id, action, actor=person.actor, target=f"diff:{diff.id}", detail=detail, note=reason
    )
    data = facts | {"diff_id": diff.id, "status": str(diff.status)}
    feed.publish(diff.space, "diff.decided" if diff.decided_at else "diff.proposed", [data])
