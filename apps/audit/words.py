"""What each receipt says, for people."""

from typing import Any

from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from apps.audit.models import Receipt

# By topic, each action's words.
ACTIONS: dict[Any, dict[str, Any]] = {
    _("Reads"): {
        "turn.read": _("Read a turn"),
        "turns.read": _("Read turns"),
        "turns.searched": _("Searched turns"),
        "turns.searched_text": _("Searched the text of turns"),
        "conversations.searched_text": _("Searched the text of conversations"),
        "turns.listed": _("Listed turns, with their first words"),
        "conversations.listed": _("Listed conversations, with their first words"),
        "problems.listed": _("Listed problems, with their errors"),
        "turns.exported": _("Exported turns"),
        "index.read": _("Read a day's index of kept turns"),
        "conversation.read": _("Read a conversation"),
        "conversations.looked_up": _("Looked conversations up"),
        "scores.read": _("Read scores"),
        "history.read": _("Recalled a customer's history"),
        "history.simulated": _("Simulated recall for a customer"),
        "replay.case_read": _("Read a replay case"),
        "replay.notes_read": _("Read a replay's notes"),
        "scenario.turns_read": _("Read a scenario's turns"),
        "case.exported": _("Exported a case file"),
        "package.made": _("Made a package of a person's data"),
        "package.downloaded": _("Downloaded a person's package"),
        "receipts.exported": _("Exported receipts"),
    },
    _("Configuration"): {
        "config.proposed": _("Proposed a change"),
        "config.commented": _("Commented on a change"),
        "config.applied": _("Approved a change"),
        "config.rejected": _("Rejected a change"),
        "config.withdrawn": _("Withdrew a change"),
        "space.time_zone_set": _("Set the time zone"),
        "space.phone_region_set": _("Set the country of phone numbers"),
    },
    _("Requests"): {
        "two_person_rule.started": _("The two-person rule came into force"),
        "request.made": _("Made a request"),
        "request.commented": _("Commented on a request"),
        "request.approved_in_part": _("Approved a request for some of its spaces"),
        "request.counting_down": _("Announced that a request will apply by itself"),
        "request.objected": _("Objected to a request about themselves"),
        "request.applied": _("Applied a request"),
        "request.rejected": _("Rejected a request"),
        "request.withdrawn": _("Withdrew a request"),
    },
    _("Sources and keys"): {
        "source.created": _("Added a source"),
        "source.edited": _("Edited a source"),
        "source.revoked": _("Revoked a source"),
        "key.issued": _("Issued a key"),
        "key.rotated": _("Rotated a key"),
        "key.revoked": _("Revoked a key"),
    },
    _("Keeping"): {
        "turns.promoted": _("Promoted turns, to keep them"),
        "score.given": _("Scored a turn or a conversation"),
        "referral.made": _("Referred a conversation to security"),
        "referral.declined": _("Declined a referral"),
        "reading.granted": _("Let support read a conversation"),
        "reading.ended": _("Ended support's leave to read"),
        "scenario.created": _("Created a scenario"),
        "scenario.updated": _("Edited a scenario"),
        "scenario.run": _("Ran a scenario"),
        "legal_hold.created": _("Placed a legal hold"),
        "legal_hold.released": _("Released a legal hold"),
    },
    _("Removal"): {
        "erasure.previewed": _("Previewed an erasure"),
        "privacy.forget": _("Asked for an erasure"),
        "erasure.completed": _("Completed an erasure"),
        "erasure.reapplied": _("Applied an erasure again"),
        "erasure.objects_read": _("Listed an erasure's objects in the company's storage"),
        "notes.erased": _("Erased the notes of receipts"),
        "values.drop_requested": _("Asked to drop a source's values"),
        "values.dropped": _("Dropped a source's values"),
        "package.deleted": _("Deleted a person's package"),
        "retention.swept": _("Swept what had expired"),
        "turns.deleted": _("Deleted turns"),
        "turn.rewritten": _("Rewrote a kept turn"),
        "messages.deleted": _("Deleted sealed messages"),
        "message.rewritten": _("Rewrote a sealed message"),
    },
    _("Webhooks"): {
        "webhook.secret_set": _("Set a webhook's signing secret"),
        "webhook.tested": _("Sent a test webhook"),
        "webhook.redelivered": _("Sent webhooks again"),
    },
    _("People"): {
        "person.invited": _("Invited a person"),
        "person.invited_again": _("Invited a person again"),
        "person.requested": _("Asked for a change to a person's access"),
        "person.left_to_sso": _("Left single sign-on as a person's only way in"),
        "person.invitation_accepted": _("Accepted an invitation"),
        "person.roles_changed": _("Changed a person's roles"),
        "person.deactivated": _("Deactivated a person"),
        "person.reactivated": _("Reactivated a person"),
        "person.signed_out": _("Signed a person out"),
        "person.password_changed": _("Changed their password"),
        "person.password_reset": _("Reset a person's password"),
        "person.second_factor_added": _("Added a second factor"),
        "person.passkey_added": _("Added a passkey"),
        "person.passkey_removed": _("Removed a passkey"),
        "person.second_factor_reset": _("Reset a person's second factor"),
        "person.recovery_code_used": _("Used a recovery code"),
        "person.recovery_codes_replaced": _("Replaced their recovery codes"),
        "person.sso_person_created": _("Added a person by single sign-on"),
        "person.sso_linked": _("Linked a single sign-on account"),
        "person.sso_roles_synced": _("Set a person's roles from their groups"),
        "person.sso_unlinked": _("Unlinked a single sign-on account"),
        "person.provisioned": _("Added a person by SCIM"),
        "person.email_changed": _("Changed a person's address"),
        "person.deprovisioned": _("Deleted a person by SCIM"),
        "person.locked_out": _("Locked out the last admin by SCIM"),
        "group.created": _("Added a group by SCIM"),
        "group.changed": _("Changed a group by SCIM"),
        "group.deleted": _("Deleted a group by SCIM"),
        "person.token_issued": _("Issued a personal token"),
        "person.token_revoked": _("Revoked a personal token"),
    },
    _("Access review"): {
        "access_review.started": _("Started an access review"),
        "access_review.decided": _("Decided on entries of an access review"),
        "access_review.signed_off": _("Signed off an access review"),
        "access_review.discarded": _("Discarded an access review"),
        "access_review.exported": _("Exported an access review"),
    },
    _("Installation"): {
        "project.created": _("Created a project"),
        "project.edited": _("Edited a project"),
        "backup.made": _("Made a backup"),
        "backup.restored": _("Restored a backup"),
        "chain.altered": _("Found that the receipts were changed outside the console"),
        "master_key.rotated": _("Rotated the master key"),
    },
}
_WORDS = {action: words for actions in ACTIONS.values() for action, words in actions.items()}
_TELLING = ("email", "name", "slug", "type", "surface", "purpose", "reason", "cause")
_COUNTS = ("deleted", "receipts", "deliveries")


def plain_words(receipt: Receipt) -> str:
    """An action with no words of its own is spelled out from its name."""
    return str(_WORDS.get(receipt.action) or capfirst(receipt.action.replace(".", " ").replace("_", " ")))


def gist(receipt: Receipt) -> str:
    """The few details that tell one receipt of an action from the next."""
    parts = [receipt.detail[name] for name in _TELLING if receipt.detail.get(name)]
    if count := next((receipt.detail[name] for name in _COUNTS if name in receipt.detail), None):
        parts.append(f"× {count}")
    return " · ".join(map(str, parts))
