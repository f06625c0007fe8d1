"""Decides when a rule fires. The job and the preview both call `episodes_of`, so they cannot disagree."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Any, NamedTuple

from django.utils import timezone

from apps.alerts.models import Alert
from apps.alerts.readings import Reading, Subject, read
from apps.measurement.periods import SLOT, floor_to
from apps.spaces.documents import AlertRule
from apps.spaces.models import Space

# A window is checked this long after it closes, which is time for its last turns to arrive.
GRACE = timedelta(seconds=30)
# Turns count by their start, so a long turn or a delayed batch changes windows that were already checked.
CHECKED_AGAIN = timedelta(hours=1)
# A source is silent only if it sent the rule's least number of turns in this long before the window.
BEFORE_SILENCE = timedelta(days=1)
# A figure must be within its limit for this many checks in a row, so that one which hovers there is told once.
CALM_CHECKS = 2
_TOTALLED = ("cost", "refusals", "new_problem")


@dataclass
class Episode:
    subject: Subject
    started_at: datetime
    value: float
    count: int
    peak: float
    # Its first window went over the limit this long after it closed, as when turns hang before they fail. The
    # newest windows then look calm only because their turns are still to come, so each is judged that much later.
    late_minutes: int = 0
    ended_at: datetime | None = None
    outcome: str = ""


class Findings(NamedTuple):
    episodes: list[Episode]
    readings: list[Reading]


@dataclass(slots=True)
class _Check:
    at: datetime
    value: float
    count: int
    is_over: bool


class _Run(NamedTuple):
    """The windows that end after `previous`, and up to `last`, are checked for the first time."""

    previous: datetime
    last: datetime

    def minutes_late(self, check: _Check) -> int:
        """At most `CHECKED_AGAIN`, or the windows that could end its episode would never be read."""
        return max(0, min(self.previous + SLOT - check.at, CHECKED_AGAIN) // timedelta(minutes=1))

    def can_end(self, episode: Episode, check: _Check) -> bool:
        """Each window gets one chance, or late turns could end in the past an episode that still goes on."""
        return self.previous < check.at + timedelta(minutes=episode.late_minutes) <= self.last


def latest_check() -> datetime:
    return floor_to(timezone.now() - GRACE)


def episodes_of(
    space: Space,
    rule: AlertRule,
    first: datetime,
    last: datetime,
    latest: Mapping[Subject, Episode],
    checked_through: datetime | None = None,
) -> Findings:
    """Checks the windows that end from `first` to `last`.

    `latest` has the last episode that is already known of each subject. One that has not ended is carried on, in
    place, and is among those returned. Checking the same windows again therefore finds nothing new.
    The windows up to `checked_through` were checked before, perhaps with fewer turns.
    """
    window = timedelta(minutes=rule.window_minutes)
    since = first - window - (BEFORE_SILENCE if rule.kind == "silence" else timedelta())
    readings = read(space, rule, since, last)
    by_subject: dict[Subject, list[Reading]] = defaultdict(list, {subject: [] for subject in latest})
    for reading in readings:
        by_subject[reading.subject].append(reading)

    revoked: dict[Any, Any] = dict(space.sources.exclude(revoked_at=None).values_list("id", "revoked_at"))
    episodes: list[Episode] = []
    run = _Run(checked_through or first - SLOT, last)
    for subject, own in by_subject.items():
        checks = _checks(rule, own, since, first, last)
        # A revoked source is meant to be silent, but its refusals show that someone still uses its key.
        revoked_at = revoked.get(subject.source_id) if rule.kind == "silence" else None
        episodes += _follow(rule, subject, checks, run, latest.get(subject), revoked_at)
    return Findings(sorted(episodes, key=lambda episode: episode.started_at), readings)


def _checks(
    rule: AlertRule, readings: list[Reading], since: datetime, first: datetime, last: datetime
) -> Iterator[_Check]:
    slots, width = (last - since) // SLOT, timedelta(minutes=rule.window_minutes) // SLOT
    # Amounts are added up in whole millionths, so that a window's sum does not depend on where reading began.
    amounts, counts = [0] * slots, [0] * slots
    for reading in readings:
        amounts[reading.slot] += round(reading.amount * 1_000_000)
        counts[reading.slot] += reading.count
    amounts, counts = (list(accumulate(column, initial=0)) for column in (amounts, counts))
    for end in range((first - since) // SLOT, slots + 1):
        start, at = end - width, since + SLOT * end
        amount, count = amounts[end] - amounts[start], counts[end] - counts[start]
        if rule.kind == "silence":
            yield _Check(at, 0, counts[start] - counts[start - BEFORE_SILENCE // SLOT], not count)
        else:
            value = amount / (1_000_000 * (1 if rule.kind in _TOTALLED else count or 1))
            yield _Check(at, value, count, value > (rule.threshold or 0))


def _follow(
    rule: AlertRule,
    subject: Subject,
    checks: Iterator[_Check],
    run: _Run,
    latest: Episode | None,
    revoked_at: datetime | None,
) -> list[Episode]:
    """It takes the least number of turns to start. To go on, it is enough that the figure is over its limit."""
    firing = latest if latest and not latest.ended_at else None
    found, calm = [firing] if firing else [], 0
    for check in checks:
        if latest and check.at <= (latest.ended_at or latest.started_at):
            continue
        is_revoked = bool(revoked_at and revoked_at <= check.at)
        if not firing:
            is_repeat = subject.problem_id and (latest or found)
            if check.is_over and check.count >= rule.min_turns and not (is_revoked or is_repeat):
                late = 0 if rule.threshold is None else run.minutes_late(check)
                firing, calm = Episode(subject, check.at, check.value, check.count, check.value, late), 0
                found.append(firing)
            continue
        firing.peak, calm = max(firing.peak, check.value), 0 if check.is_over else calm + 1
        outcome = Alert.Outcome.SOURCE_REVOKED if is_revoked else _outcome(rule, check, calm)
        if outcome and (rule.threshold is None or run.can_end(firing, check)):
            firing.ended_at, firing.outcome, firing = check.at, str(outcome), None
    return found


def _outcome(rule: AlertRule, check: _Check, calm: int) -> str:
    """Returns why the episode ends at this check, or nothing if it goes on."""
    if calm < (CALM_CHECKS if rule.threshold is not None else 1):
        return ""
    if rule.kind == "new_problem":
        return Alert.Outcome.NO_LONGER_NEW
    is_measured = check.count or rule.kind in (*_TOTALLED, "silence")
    return Alert.Outcome.RECOVERED if is_measured else Alert.Outcome.NO_DATA
