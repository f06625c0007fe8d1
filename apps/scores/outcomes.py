"""Takes the SDK's `feedback("conversation_outcome", ...)` as a score of the conversation.

Each also leaves a system event in the conversation. That event carries the customer's handle, so that holds and
erasures of the customer reach the score as they reach a message.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Literal

import msgspec
from django.db import transaction
from django.utils import timezone
from msgspec import Meta

from apps.audit.actors import Actor
from apps.conversations.handles import Handle
from apps.conversations.intake import BatchResult, Incoming, prepare_item, store_items
from apps.conversations.items import Event, Speaker
from apps.conversations.models import Message
from apps.core import wire
from apps.core.errors import Invalid, ItemError, Problem
from apps.core.wire import Id, Wire
from apps.scores.grades import OTHER, clean_label
from apps.scores.intake import Given, Scoring
from apps.scores.meaning import OUTCOME, is_bad
from apps.spaces.models import Source
from apps.spaces.services.sources import count_refusals

MAX_ITEMS = 500
# The SDK allows any text as the outcome. Up to three short words are a label, and anything else is a comment.
_LABEL = re.compile(r"[^\W\d]{1,20}(?:[ -][^\W\d]{1,20}){0,2}")
_NUMBER = re.compile(r"-?[0-9]{1,3}(?:\.[0-9]{1,9})?")


class Feedback(Wire):
    idempotency_key: Id
    subject: Handle
    action: Literal["retract_fact", "correct_fact", "resolve_open_item", "conversation_outcome"]
    fact_id: str | None = None
    open_item_id: str | None = None
    conversation_id: Id | None = None
    value: Annotated[str, Meta(max_length=2000)] | None = None
    reason: Annotated[str, Meta(max_length=500)] | None = None


def take_feedback(
    source: Source, items: Sequence[bytes | msgspec.Raw], *, actor: Actor
) -> tuple[BatchResult, dict[int, Problem]]:
    """Also returns the refusals, by their place among the items."""
    result, now = BatchResult(), timezone.now()
    problems: dict[int, Problem] = {}
    read: dict[int, tuple[Feedback, Incoming]] = {}
    for index, raw in enumerate(items):
        try:
            feedback = wire.decode(raw, Feedback)
            read[index] = feedback, _event_of(source, feedback, now)
        except Problem as problem:
            problems[index] = problem

    with transaction.atomic():
        scoring = Scoring(source.space, source, actor)
        events = [event for _feedback, event in read.values()]
        store_items(source, events, keep_text=False)
        stored = set(
            Message.objects.filter(id__in=[event.id for event in events]).values_list("id", flat=True)
        )
        # An event that was not stored belongs to something that was erased, so its score is discarded too.
        wanted = {index: _given(*pair, scoring) for index, pair in read.items() if pair[1].id in stored}
        for index, taken in zip(wanted, scoring.take(list(wanted.values())), strict=True):
            if isinstance(taken, Problem):
                problems[index] = taken
            elif taken.status == "repeated":
                result.duplicates += 1
        result.accepted = len(items) - len(problems) - result.duplicates
        count_refusals(source, (problem.code for problem in problems.values()))
    result.errors = [ItemError(index, one.code, one.detail) for index, one in sorted(problems.items())]
    return result, problems


def _event_of(source: Source, feedback: Feedback, now: datetime) -> Incoming:
    if feedback.action != OUTCOME:
        cause = "this server derives no facts or open items, so it takes only `conversation_outcome`"
        raise Invalid("action", cause)
    for field in ("conversation_id", "value"):
        if not (getattr(feedback, field) or "").strip():
            raise Invalid(field, "required for `conversation_outcome`")
    event = Event(
        idempotency_key=source.space.vault.keyed_hash(
            "feedback", f"{source.id} {feedback.idempotency_key}"
        ).hex,
        occurred_at=now,
        channel="feedback",
        speaker=Speaker("system"),
        kind="system_event",
        canonical_type=f"feedback.{OUTCOME}",
        conversation_id=feedback.conversation_id,
        handles=[feedback.subject],
    )
    return prepare_item(source.space, event, now)


def _given(feedback: Feedback, event: Incoming, scoring: Scoring) -> Given:
    outcome, comment = (feedback.value or "").strip(), feedback.reason or ""
    value, label = None, outcome
    if _NUMBER.fullmatch(outcome):
        value, label = float(outcome), ""
    elif _LABEL.fullmatch(outcome) and scoring.allowance.has_room_for(OUTCOME, outcome):
        # This takes the room now, before the next outcome of the batch asks for it.
        scoring.allowance.grade(OUTCOME, clean_label(outcome))
    else:
        label, comment = OTHER, f"{outcome}\n{comment}"
    bad = is_bad(OUTCOME, value, outcome if label else "")
    return Given(
        feedback.idempotency_key, OUTCOME, value, label, comment, bad, conversation_key=event.anchor.key
    )
