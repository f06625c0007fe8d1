from datetime import UTC, date, datetime, time


def start_of(day: date) -> datetime:
    return datetime.combine(day, time.min, UTC)


def day_of(moment: datetime) -> date:
    return moment.astimezone(UTC).date()


def hashed_time(moment: datetime) -> str:
    """The one spelling of a time that is hashed, and so the one that is served beside a digest."""
    return moment.astimezone(UTC).isoformat()
