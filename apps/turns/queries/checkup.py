"""Reports how a source is doing, from its cohorts, daily totals, refusals and keys, and its newest turn."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any, Literal
from uuid import UUID

from django.db.models import Count, Max, OuterRef, QuerySet, Subquery, Sum
from django.utils import timezone
from msgspec import Struct

from apps.core.damage import Damaged, naming
from apps.core.days import day_of, start_of
from apps.spaces.documents import ContentMode, keeps_more
from apps.spaces.models import Key, Refusal, Source, Space
from apps.spaces.selectors import live_keys, refusals_of
from apps.turns.models import Cohort, DailyOmission, DailyTokens, DailyTotal, Turn
from apps.turns.queries.refusals import DEAD_KEY_CODES, QUIET_PERIOD, current_refusals
from apps.turns.records.frames import open_frame
from apps.turns.storage.cohorts import BLOCKER_COLUMNS, Blocker, blockers_of
from apps.turns.storage.variety import MOST_BUILDS, MOST_NAMES, OTHER_AGENTS

WINDOW_DAYS = 7
UNUSED_AFTER = timedelta(days=30)
NEVER_USED_AFTER = timedelta(days=7)
EXPIRY_WARNING = timedelta(days=14)

FindingCode = Literal[
    "recording_off",
    "dead_key_in_use",
    "no_live_key",
    "no_turns",
    "gone_quiet",
    "clock_ahead",
    "stuck_on_digests",
    "pointer_without_store",
    "spans_as_digests",
    "keeps_less",
    "builds_vary",
    "agents_vary",
    "models_vary",
    "key_expiring",
    "key_unused",
]


class Finding(Struct):
    code: FindingCode
    key_id: str | None = None
    # When that key expires, when it was last refused, or since when it has been idle.
    at: datetime | None = None


class RefusalCount(Struct):
    code: str
    count: int
    last_at: datetime
    # True if the last such refusal was within the last `WINDOW_DAYS`.
    recent: bool
    # True if it is recent and nothing shows that its cause was mended.
    current: bool


class BlockedTurns(Struct):
    blocker: Blocker
    turns: int


class TrimmedTurns(Struct):
    """The turns that were stored without a part of one field, or with a corrected date."""

    field: str
    reason: str
    turns: int


class Checkup(Struct):
    source_id: UUID
    allowed_mode: ContentMode
    # The content mode of the newest turn within the last `WINDOW_DAYS`.
    arriving_mode: str | None
    last_turn_at: datetime | None
    # The last day with a turn. It is known from the daily totals even after that turn has expired.
    last_turn_day: date | None
    window_days: int
    # Sub-turns are part of the turns around them, and are counted apart.
    turns: int
    sub_turns: int
    turns_by_mode: dict[str, int]
    replayable_turns: int
    # A turn with several blockers is counted under each.
    blocked: list[BlockedTurns]
    trimmed: list[TrimmedTurns]
    refusals: list[RefusalCount]
    findings: list[Finding]


def check_up(source: Source) -> Checkup:
    totals = _recent_totals().filter(cohort__source=source)
    shapes = totals.values_list(*(f"cohort__{column}" for column in BLOCKER_COLUMNS)).annotate(Sum("turns"))
    counted = [
        (Cohort(**dict(zip(BLOCKER_COLUMNS, shape, strict=True))), int(turns))
        for *shape, turns in shapes
        if turns
    ]
    newest_turn = Turn.objects.filter(cohort=OuterRef("id")).order_by("-started_at").values("started_at")[:1]
    cohorts = Cohort.objects.filter(id__in=totals.values("cohort_id")).annotate(last_at=Subquery(newest_turn))
    newest = cohorts.exclude(last_at=None).defer("build").order_by("-last_at").first()

    by_mode: Counter[str] = Counter()
    blocked: Counter[Blocker] = Counter()
    replayable = 0
    for cohort, turns in counted:
        blockers = blockers_of(cohort, source.space.recording.required_pins)
        if cohort.is_sub_turn:
            # What a sub-turn lacks is missing from the replay of the turn around it.
            blocked.update({one: turns for one in blockers if one.reason == "completeness"})
            continue
        by_mode[cohort.content_mode] += turns
        blocked.update(dict.fromkeys(blockers, turns))
        replayable += 0 if blockers else turns

    ever = DailyTotal.objects.filter(cohort__source=source, turns__gt=0)
    checkup = Checkup(
        source_id=source.id,
        allowed_mode=source.content_mode,
        arriving_mode=newest.content_mode if newest else None,
        last_turn_at=newest.last_at if newest else None,
        last_turn_day=day_of(newest.last_at) if newest else ever.aggregate(day=Max("day"))["day"],
        window_days=WINDOW_DAYS,
        turns=by_mode.total(),
        sub_turns=sum(turns for _cohort, turns in counted) - by_mode.total(),
        turns_by_mode=dict(by_mode.most_common()),
        replayable_turns=replayable,
        blocked=[BlockedTurns(blocker, turns) for blocker, turns in blocked.most_common()],
        trimmed=_trimmed_turns(source),
        refusals=_refusals(source),
        findings=[],
    )
    if not source.revoked_at:
        keys = list(live_keys(source.space).filter(source=source).order_by("created_at"))
        checkup.findings = [
            *_dead_key_findings(source, checkup.refusals),
            *map(Finding, _arrival_findings(source, checkup, keys)),
            *map(Finding, _clock_findings(source, checkup, newest) if newest else ()),
            *map(Finding, _mode_findings(source, checkup, newest) if newest else ()),
            *map(Finding, _variety_findings(source)),
            *_key_findings(keys),
        ]
    if Finding("stuck_on_digests") in checkup.findings:
        # The digests that are stored are the SDK's answer to the refusal, not a sign that it was mended.
        next(row for row in checkup.refusals if row.code == "content_mode_refused").current = True
    return checkup


def recent_turns_by_source(space: Space) -> dict[UUID, int]:
    totals = _recent_totals().filter(cohort__space=space, cohort__is_sub_turn=False)
    return dict(totals.values_list("cohort__source_id").annotate(Sum("turns")))


def recent_refusals_by_source(space: Space) -> dict[UUID, int]:
    refusals = Refusal.objects.filter(source__space=space, day__gte=_first_day())
    return dict(refusals.values_list("source_id").annotate(Sum("count")))


def sources_being_refused(space: Space) -> set[UUID]:
    return set(current_refusals(space, _first_day()).values_list("source_id", flat=True))


def _refusals(source: Source) -> list[RefusalCount]:
    first_day = _first_day()
    current = set(
        current_refusals(source.space, first_day).filter(source=source).values_list("code", flat=True)
    )
    return [
        RefusalCount(
            row["code"], row["total"], row["last"], row["last"] >= start_of(first_day), row["code"] in current
        )
        for row in refusals_of(source)
    ]


def _trimmed_turns(source: Source) -> list[TrimmedTurns]:
    recent = DailyOmission.objects.filter(cohort__source=source, day__gte=_first_day(), turns__gt=0)
    rows = recent.values_list("field", "reason").annotate(total=Sum("turns")).order_by("-total", "field")
    return [TrimmedTurns(field, reason, int(turns)) for field, reason, turns in rows]


def _variety_findings(source: Source) -> Iterator[FindingCode]:
    """Reports what passed its limit on any recent day."""
    totals = _recent_totals().filter(cohort__source=source)
    tokens = DailyTokens.objects.filter(cohort__source=source, day__gte=_first_day())
    limits: list[tuple[FindingCode, QuerySet[Any, Any], str, int]] = [
        ("builds_vary", totals.values("day", "cohort__agent"), "cohort__build_hash", MOST_BUILDS),
        ("agents_vary", totals.values("day"), "cohort__agent", MOST_NAMES),
        ("models_vary", tokens.values("day"), "model", MOST_NAMES),
    ]
    summed_up = totals.filter(cohort__build_hash="").values_list("cohort__agent", flat=True).distinct()
    capped = {"agents_vary" if agent == OTHER_AGENTS else "builds_vary" for agent in summed_up}
    for code, groups, column, most in limits:
        if (
            code in capped
            or groups.annotate(different=Count(column, distinct=True)).filter(different__gt=most).exists()
        ):
            yield code


def _first_day() -> date:
    return day_of(timezone.now()) - timedelta(days=WINDOW_DAYS - 1)


def _recent_totals() -> QuerySet[DailyTotal]:
    return DailyTotal.objects.filter(day__gte=_first_day())


def _arrival_findings(source: Source, checkup: Checkup, keys: list[Key]) -> Iterator[FindingCode]:
    if not keys:
        yield "no_live_key"
    elif any("track" in key.scopes for key in keys):
        if "turns" not in source.space.features:
            yield "recording_off"
        elif not (checkup.turns or checkup.sub_turns):
            yield "gone_quiet" if checkup.last_turn_day else "no_turns"


def _clock_findings(source: Source, checkup: Checkup, newest: Cohort) -> Iterator[FindingCode]:
    """Reports a clock that was ahead this week, unless the newest turn shows that it has been set right."""
    if not any(row.reason == "clock_ahead" for row in checkup.trimmed):
        return
    # A re-dated turn is moved back by its own length, so the last to arrive may not be the last to start.
    latest = Turn.objects.filter(cohort=newest).order_by("-started_at").values("id")[:50]
    for turn in Turn.objects.filter(id__in=latest).order_by("-arrived_at")[:1]:
        with suppress(Damaged), naming(turn):
            if not open_frame(source.space.vault, turn.turn_id, turn.body.frame).record.sent_started_at:
                return
    yield "clock_ahead"


def _mode_findings(source: Source, checkup: Checkup, newest: Cohort) -> Iterator[FindingCode]:
    """Yields the likely reason that the newest turn holds less than its source may record."""
    if not keeps_more(checkup.allowed_mode, newest.content_mode):  # type: ignore[arg-type]
        return
    digests = newest.content_mode == "hash_only"
    refused = any(row.recent and row.code == "content_mode_refused" for row in checkup.refusals)
    if (
        digests
        and newest.fidelity != "gold"
        and source.space.recording.otlp_mode_of(source.id) == "hash_only"
    ):
        yield "spans_as_digests"
    elif digests and refused:
        yield "stuck_on_digests"
    elif digests and checkup.allowed_mode == "pointer" and newest.completeness == "partial":
        yield "pointer_without_store"
    else:
        yield "keeps_less"


def _dead_key_findings(source: Source, refusals: list[RefusalCount]) -> Iterator[Finding]:
    if times := [row.last_at for row in refusals if row.current and row.code in DEAD_KEY_CODES]:
        for key in source.keys.filter(last_refused_at__gt=min(times) - QUIET_PERIOD).order_by("created_at"):
            yield Finding("dead_key_in_use", key.id, key.last_refused_at)


def _has_handed_over(key: Key, live: list[Key]) -> bool:
    """Says whether the agent has moved from a rotated key to the key that replaced it."""
    successor = next((other for other in live if other.id == key.replaced_by), None)
    if not (successor and successor.last_used_at):
        return False
    return not key.last_used_at or key.last_used_at < max(successor.created_at, timezone.now() - QUIET_PERIOD)


def _key_findings(keys: list[Key]) -> Iterator[Finding]:
    now = timezone.now()
    for key in keys:
        if _has_handed_over(key, keys):
            continue
        idle_since = key.last_used_at or key.created_at
        if key.expires_at and key.expires_at - now < EXPIRY_WARNING:
            yield Finding("key_expiring", key.id, key.expires_at)
        elif now - idle_since > (UNUSED_AFTER if key.last_used_at else NEVER_USED_AFTER):
            yield Finding("key_unused", key.id, idle_since)
