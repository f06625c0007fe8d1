"""Starting an access review, deciding on its entries and signing it off."""

from collections.abc import Mapping
from datetime import date

import msgspec
from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access.models import PersonalToken, User
from apps.access.services.people import deactivate
from apps.access.services.tokens import revoke_token
from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.core.crypto.vault import ORGANISATION
from apps.core.db.locks import lock, lock_ledger
from apps.core.errors import Conflict, Invalid
from apps.core.text import clean_reason
from apps.reviews import selectors
from apps.reviews.entries import Choice, Decision, Entry
from apps.reviews.inventory import take_inventory
from apps.reviews.models import AccessReview
from apps.spaces.models import Key
from apps.spaces.services.keys import revoke_key


@transaction.atomic
def start_review(as_of: date | None = None, *, actor: Actor) -> AccessReview:
    inventory = take_inventory(as_of)
    if not inventory.entries:
        raise Invalid("as_of", _("nobody had access on that day"))
    review = AccessReview(as_of=inventory.at, started_by=actor.label, content=msgspec.to_builtins(inventory))
    _save(review, "started", actor, entries=len(inventory.entries))
    return review


@transaction.atomic
def decide(
    review: AccessReview,
    choices: Mapping[str, Choice],
    *,
    seen: Mapping[str, str] | None = None,
    actor: Actor,
) -> AccessReview:
    """Notes a choice for each entry id. Nothing is removed before the sign-off.

    `seen` has the choices that the reviewer was shown, so that they do not unknowingly undo a colleague's.
    """
    review = _open(review)
    entries = {entry.id: entry for entry in review.inventory.entries}
    for entry_id, choice in choices.items():
        if not (entry := entries.get(entry_id)):
            raise Invalid("decisions", _("an id is not one of this review's entries"))
        earlier = entry.decision
        if seen is not None and earlier and earlier.choice not in (choice, seen.get(entry_id)):
            message = _("%(who)s has just decided otherwise about %(name)s. Save again to overrule them.")
            raise Conflict(message % {"who": earlier.by, "name": entry.name or entry.id})
        entry.decision = Decision(
            choice, actor.label, timezone.now(), actor.id in (entry.id, entry.holder_id)
        )
    if choices:
        review.content = msgspec.to_builtins(review.inventory)
        removals = sum(choice == "remove" for choice in choices.values())
        _save(review, "decided", actor, keep=len(choices) - removals, remove=removals)
    return review


@transaction.atomic
def sign_off(review: AccessReview, *, digest: str, reason: str, actor: Actor) -> AccessReview:
    """Makes all the removals, or none. `digest` is that of the review as the signer read it."""
    reason = clean_reason(reason)
    review = _open(review)
    require_all_decided(review)
    if digest != review.digest():
        raise Conflict(_("Someone has changed a decision since you read this review. Read it again."))
    removals = removals_in(review)
    _lock_for(removals)
    # Tokens and keys go first, or a deactivation would already have ended its person's tokens.
    for entry in sorted(removals, key=lambda entry: entry.holder is None):
        assert entry.decision
        try:
            removed = _remove(entry, f"Access review: {reason}"[:1000], actor)
        except Conflict as refusal:
            raise Conflict(f"{entry.name}: {refusal.detail}") from None
        entry.decision.outcome = "removed" if removed else "already_ended"
    removed_ids = {entry.id for entry in removals}
    for entry in review.inventory.entries:
        if entry.decision and not entry.decision.outcome and entry.holder_id in removed_ids:
            entry.decision.outcome = "ended_with_owner"
    review.content = msgspec.to_builtins(review.inventory)
    review.signed_off_at, review.signed_off_by = timezone.now(), actor.label
    kept = len(review.inventory.entries) - len(removals)
    _save(review, "signed_off", actor, note=reason, keep=kept, remove=len(removals))
    return review


@transaction.atomic
def discard(review: AccessReview, *, reason: str, actor: Actor) -> None:
    reason = clean_reason(reason)
    lock("people")
    _refuse_if_signed_off(review := selectors.review(review.id))
    write_receipt(ORGANISATION, "access_review.discarded", actor=actor, target=review.target, note=reason)
    review.delete()


def require_all_decided(review: AccessReview) -> None:
    _refuse_if_signed_off(review)
    if left := sum(not entry.decision for entry in review.inventory.entries):
        raise Conflict(_("Keep or remove every entry first. Still undecided: %(count)s.") % {"count": left})


def removals_in(review: AccessReview) -> list[Entry]:
    return [
        entry for entry in review.inventory.entries if entry.decision and entry.decision.choice == "remove"
    ]


def _open(review: AccessReview) -> AccessReview:
    """Reads the review afresh, and keeps it and everyone's access from changing until the commit."""
    lock("people")
    review = selectors.review(review.id)
    _refuse_if_signed_off(review)
    selectors.vouching_receipt(review)
    return review


def _refuse_if_signed_off(review: AccessReview) -> None:
    if review.signed_off_at:
        raise Conflict(_("This review is already signed off."))


def _lock_for(removals: list[Entry]) -> None:
    """Each removal takes a ledger lock, and rows must be locked before those."""
    keys = Key.objects.filter(id__in=[entry.id for entry in removals if entry.kind == "key"])
    tokens = PersonalToken.objects.filter(id__in=[entry.id for entry in removals if entry.kind == "token"])
    for rows in (keys, tokens):
        list(rows.select_for_update(no_key=True).order_by("id"))
    for space_id in sorted(set(keys.values_list("source__space_id", flat=True))):
        lock_ledger(space_id)


def _remove(entry: Entry, reason: str, actor: Actor) -> bool:
    """Returns False if the access had already ended."""
    if entry.kind == "key":
        return _remove_key(Key.objects.get(id=entry.id), reason, actor)
    if entry.kind == "token":
        token = PersonalToken.objects.get(id=entry.id)
        if live := token.status == "active":
            revoke_token(token, actor=actor)
        return live
    user = User.objects.get(id=entry.id)
    if live := user.is_active:
        deactivate(user, reason=reason, actor=actor)
    return live


def _remove_key(key: Key, reason: str, actor: Actor) -> bool:
    """A rotation hands the same access to a new key, so the keys that replaced this one are revoked too."""
    if live := key.status in ("active", "pending"):
        revoke_key(key, reason=reason, actor=actor)
    return (bool(key.replaced_by) and _remove_key(Key.objects.get(id=key.replaced_by), reason, actor)) or live


def _save(review: AccessReview, act: str, actor: Actor, *, note: str = "", **counts: int) -> None:
    review.save()
    detail = {"digest": review.digest(), **counts}
    write_receipt(
        ORGANISATION, f"access_review.{act}", actor=actor, target=review.target, detail=detail, note=note
    )
