"""Makes a masked record ready to store. Nothing here queries the database."""

from dataclasses import dataclass
from datetime import UTC
from typing import Any

from apps.conversations.selectors import Anchor, anchor_of
from apps.core.db import bulk
from apps.spaces.models import Source, Space
from apps.turns.models import OWN_FACTS
from apps.turns.records.frames import EncryptedBody, Frame, encrypt_body
from apps.turns.records.record import TurnRecord
from apps.turns.records.usage import usage_column
from apps.turns.storage import totals
from apps.turns.storage.cohorts import CohortFacts, cohort_of


@dataclass(slots=True)
class Prepared:
    """A record that is checked, masked and encrypted."""

    record: TurnRecord
    anchor: Anchor
    cohort: CohortFacts
    body: EncryptedBody
    kept_reason: str = ""
    # It is a later turn of a complaint that keeps those.
    in_complaint: bool = False
    # False while its conversation is not yet known: the sample takes whole conversations.
    may_be_sampled: bool = True
    # The cohort that it is stored in, if its source has no room for its own. `cohort` then has this one's id.
    summary: CohortFacts | None = None

    def put_in(self, summary: CohortFacts) -> None:
        self.summary, self.cohort = summary, self.cohort._replace(id=summary.id)

    @property
    def has_failed(self) -> bool:
        return "error" in self.record.flags


def prepare(source: Source, frame: Frame, contents: dict[str, Any]) -> Prepared:
    record = frame.record
    flags = set(record.flags)
    if any(call.failed for call in record.calls):
        flags.add("error")
    if record.completeness == "incomplete":
        flags.add("incomplete")
    record.flags = sorted(flags)
    anchor = anchor_of(source.space, record.conversation_id, record.task_id)
    assert anchor
    return Prepared(
        record, anchor, cohort_of(source, record), encrypt_body(source.space.vault, frame, contents)
    )


def record_columns(space: Space, turn: Prepared) -> bulk.Row:
    """The columns of a `Turn` that follow from its record."""
    record = turn.record
    model_calls = [call for call in record.calls if call.kind == "model"]
    tokens = [call.tokens for call in model_calls if call.tokens]
    has_arguments = turn.body.contents is not None and bool(record.argument_keys())
    return {
        "cohort_id": turn.cohort.id,
        **{f"own_{name}": getattr(turn.cohort, name) if turn.summary else "" for name in OWN_FACTS},
        "conversation_id": turn.anchor.key,
        "task_id": turn.anchor.task_key,
        "parent_turn_id": record.agent.parent_turn_id or "",
        "started_at": record.started_at.astimezone(UTC),
        "latency_ms": totals.latency_of(record),
        "tokens_in": sum(used.input for used in tokens) if tokens else None,
        "tokens_cached": sum(used.cached for used in tokens) if tokens else None,
        "tokens_out": sum(used.output for used in tokens) if tokens else None,
        "cost_micro_usd": totals.cost_of(record),
        "usage": usage_column(record),
        "tool_calls": len(record.calls) - len(model_calls),
        "model_calls": len(model_calls),
        "awaits_second_pass": space.recording.pii_model and has_arguments,
    }
