"""What failed in a turn, and why."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from apps.core.crypto.vault import Vault
from apps.turns.models import Turn
from apps.turns.records.details import Detail, Failure, read_errors
from apps.turns.records.frames import open_contents
from apps.turns.records.record import DETAILS, Call, TurnRecord


class Failed(NamedTuple):
    kind: Literal["tool", "model", "agent"]
    # Empty for a call that has no name.
    name: str
    timed_out: bool = False
    # Only spans give a reason, and only a source that keeps its values keeps it.
    reason: Failure | None = None
    # Where the call is in `all_calls`. None when it is the agent itself that failed.
    position: int | None = None


def failures_of(record: TurnRecord, details: Mapping[str, Detail]) -> list[Failed]:
    """The failed calls, then the agent's own errors that do not just pass on an earlier one."""
    failures = []
    for position, call in enumerate(all_calls(record, details)):
        reason = detail.error if (detail := details.get(call.span_id or call.call_id)) else None
        if call.failed or reason:
            failures.append(Failed(call.kind, call.name or "", call.status == "timeout", reason, position))
    # An error is passed on outwards, so the span that ended first is the one that raised it.
    for detail in sorted(details.values(), key=lambda detail: detail.end):
        if detail.error and not detail.kind and not any(_repeats(detail.error, one) for one in failures):
            failures.append(Failed("agent", detail.name or record.agent.name, reason=detail.error))
    if not failures and "error" in record.flags:
        failures.append(Failed("agent", record.agent.name))
    return failures


def open_failures(vault: Vault, turn: Turn, record: TurnRecord) -> list[Failed]:
    """The failures of a stored turn. Its values are read only if they may hold a reason."""
    if DETAILS not in record.blobs:
        return failures_of(record, {})
    return failures_of(record, read_errors(open_contents(vault, turn.turn_id, turn.body.contents)))


def _repeats(error: Failure, earlier: Failed) -> bool:
    reason = earlier.reason
    return reason == error or bool(reason and reason.message and reason.message in error.message)


def all_calls(record: TurnRecord, details: Mapping[str, Detail]) -> list[Call]:
    """The record's calls. After those of the SDK come the spans with content that none was paired with."""
    paired = {call.span_id or call.call_id for call in record.calls}
    turn_start_ms = record.started_at.timestamp() * 1000
    return record.calls + [
        Call(
            detail.span_id,
            detail.kind,
            detail.name,
            status="error" if detail.error else "ok",
            started_ms=max(round(detail.start / 1_000_000 - turn_start_ms), 0),
            latency_ms=max(round((detail.end - detail.start) / 1_000_000), 0),
        )
        for detail in (details.values() if record.fidelity == "gold" else ())
        if detail.kind and detail.span_id not in paired and (detail.has_prompt or detail.error)
    ]
