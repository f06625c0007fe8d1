"""What to do about each way that a source can be refused."""

from django.utils.translation import gettext_lazy as _

FIXES = {
    "content_mode_refused": _(
        "The agent sent more than this source may record. Allow that mode under Recording, or remove the fixed "
        "content_mode from the agent. Then restart it: after one refusal the SDK stays on digests."
    ),
    "recording_off": _(
        "Recording was off in this space when the agent sent. Once it is on under Features, restart the "
        "agent: an SDK that has seen it off does not ask again."
    ),
    "key_expired": _(
        "A request came with a key that had expired. Give the agent a working key. Each key is counted at "
        "most once a minute."
    ),
    "key_revoked": _(
        "A request came with a key that was revoked. Give the agent a working key, or stop it. Each key is "
        "counted at most once a minute."
    ),
    "turn_too_large": _(
        "A turn was over 4 MiB as sent, or 16 MiB decoded. The SDK sends it again as digests."
    ),
    "too_large": _("An event was over 1 MB, or its batch over 16 MiB."),
    "blob_digest_mismatch": _(
        "A value did not match its digest. Hash the RFC 8785 form of the value with SHA-256."
    ),
    "scope_missing": _("The key lacks a scope that this request needs. Issue a key that has it."),
    "forbidden": _("The key has none of the scopes track, act and identify. Issue a key that has one."),
    "operation_not_allowed": _(
        "The action is not among this source's trusted operations. Add it to the source."
    ),
    "verification_not_allowed": _(
        "The verification level is above this source's ceiling. Raise the ceiling."
    ),
    "conflict": _(
        "Another source had already recorded a turn with this id, and only that source may add to it. "
        "Send all the spans of a turn with keys of one source."
    ),
    "spooled_after_revocation": _(
        "The turn arrived during a database outage, with a key that was already revoked, and was discarded. "
        "Give the agent a live key, or stop it."
    ),
    "spooled_and_erased": _(
        "The turn arrived during a database outage and was discarded, because its conversation or task "
        "has been erased. There is nothing to fix."
    ),
    "too_many_score_names": _(
        "A score brought one name too many for this week. Use a few fixed names, with no id in them."
    ),
    "too_many_score_labels": _(
        "A score brought one label too many for its name. Use a few fixed labels, and send free text as the comment."
    ),
    "rate_limited": _("The agent sent too much at once. The SDK waits and sends it again."),
    "invalid_input": _(
        "Something was not valid and could not be repaired. The answer to the agent names the field."
    ),
}
