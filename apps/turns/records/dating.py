"""Keeps a sender's wrong clock from moving lists, totals and the history of builds."""

from datetime import UTC, datetime, timedelta

from apps.conversations.intake import CLOCK_SKEW
from apps.turns.records.record import TurnRecord

# A clock that was never set starts in 1970, 1980, 2000 or thereabouts. No real backlog is that old.
EARLIEST = datetime(2020, 1, 1, tzinfo=UTC)
LONGEST_TURN = timedelta(days=365)


def is_plausible(moment: datetime, arrived_at: datetime) -> bool:
    return EARLIEST <= moment <= arrived_at + CLOCK_SKEW


def correct_clock(record: TurnRecord, now: datetime) -> None:
    """Dates a turn whose start cannot be true as if it had just ended. The record keeps the date as sent."""
    started_at, ended_at = record.started_at, record.ended_at
    if is_plausible(started_at, now):
        return
    seconds = (ended_at - started_at).total_seconds() if ended_at else (record.latency_ms or 0) / 1000
    if not 0 <= seconds <= LONGEST_TURN.total_seconds():
        # It was measured from the wrong start.
        seconds, record.latency_ms, ended_at = 0, None, None
    record.sent_started_at = started_at
    record.started_at = now - timedelta(seconds=seconds)
    record.ended_at = ended_at and now
