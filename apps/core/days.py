from datetime import UTC, date, datetime, time


def start_of(day: date) -> datetime:
    return datetime.combine(day, time.min, UTC)


def day_of(moment: datetime) -> date:
    return moment.astimezone(UTC).date()


def hashed_time(moment: datetime) -> str:
    """Formats a time for hashing. Serve a time in this same form wherever its digest must be checkable."""
    return moment.astimezone(UTC).isoformat()
