"""What a key and its source allow each item of a batch to say."""

import re

from apps.conversations.items import Event, Identify, StoredItem, Verify
from apps.core.errors import Forbidden, Invalid
from apps.core.masking.folding import fold
from apps.spaces.models import Key, Source
from apps.spaces.vocabulary import above

_IRREGULAR_PAST = {"paid": "pay", "sent": "send", "sold": "sell", "made": "make", "held": "hold"}


def check_item(key: Key, item: StoredItem) -> None:
    scope = "identify" if isinstance(item, Identify) else "act" if getattr(item, "action", None) else "track"
    if scope not in key.scopes:
        raise Forbidden(f"This item needs the scope `{scope}`.", code="scope_missing")

    source = key.source
    if isinstance(item, Event):
        _check_event(source, item)
    elif isinstance(item, Identify) and item.method in ("otp", "login"):
        _check_ceiling(source, "V3", "method")
    elif isinstance(item, Verify):
        if not (item.conversation_id or item.task_id):
            raise Invalid("conversation_id", "required without a task_id")
        _check_ceiling(source, item.level, "level")


def _check_event(source: Source, event: Event) -> None:
    hint = event.verification_hint
    if hint == "no_customer":
        if source.audience != "internal_agent":
            raise Invalid("verification_hint", "for internal agents only", code="verification_not_allowed")
    elif hint and above(hint, source.verification_ceiling):
        event.verification_hint = source.verification_ceiling  # type: ignore[assignment]

    trusted = source.trusted_action_ops
    if event.action and trusted and not any(_same_operation(event.action.operation, op) for op in trusted):
        raise Invalid(
            "action.operation", "not in the source's trusted_action_ops", code="operation_not_allowed"
        )


def _check_ceiling(source: Source, level: str, field: str) -> None:
    if above(level, source.verification_ceiling):
        raise Invalid(field, "above the source's verification ceiling", code="verification_not_allowed")


def _same_operation(sent: str, trusted: str) -> bool:
    """`invoice.credited` and `Credited` are both `credit`; neither is `account.credit`."""
    (sent_object, sent_verb), (trusted_object, trusted_verb) = _split(sent), _split(trusted)
    same_verb = sent_verb in _forms(trusted_verb) or trusted_verb in _forms(sent_verb)
    return same_verb and trusted_object in ("", sent_object)


def _split(operation: str) -> tuple[str, str]:
    # Only Latin letters fold; any other stays itself.
    plain = "".join(fold(letter).decode("latin-1") if letter <= "\xff" else letter for letter in operation)
    subject, _dot, verb = re.sub(r"\s+", "_", plain.strip().casefold()).rpartition(".")
    return subject, _IRREGULAR_PAST.get(verb, verb)


def _forms(verb: str) -> set[str]:
    past = verb + "d" if verb.endswith("e") else verb + "ed"
    return {verb, past, verb + verb[-1:] + "ed", verb.removesuffix("y") + "ied"}
