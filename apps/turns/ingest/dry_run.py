"""Takes records through intake's own checks and masking, and stops before anything is written."""

from typing import Any

import msgspec
from django.utils import timezone

from apps.core import wire
from apps.core.errors import Invalid, Problem
from apps.spaces.models import Source
from apps.turns.ingest.intake import MAX_TURNS, prepare
from apps.turns.ingest.redaction import redact
from apps.turns.models import Cohort
from apps.turns.records.record import KEEPING_FLAGS, Omission
from apps.turns.records.validation import checked_record
from apps.turns.storage.cohorts import Blocker, blockers_of


class Trial(msgspec.Struct):
    """What intake would make of one record."""

    index: int
    accepted: bool
    code: str | None = None
    detail: str | None = None
    turn_id: str | None = None
    # An earlier record, stored or in this batch, has its id.
    duplicate: bool = False
    content_mode: str | None = None
    completeness: str | None = None
    # What would be left out of it.
    omissions: list[Omission] = []
    # Its flags that would keep it past the first 7 days.
    keeping_flags: list[str] = []
    replay_blockers: list[Blocker] = []
    # By blob key, the values that masking would change, as they would be stored.
    masked: dict[str, Any] = {}


class DryRun(msgspec.Struct):
    # While it is false, intake refuses every record.
    recording_on: bool
    results: list[Trial]


def dry_run(source: Source, body: bytes) -> DryRun:
    """`body` is one record, or a batch as `POST /v1/turns` takes it."""
    trials = [_try(source, index, raw) for index, raw in enumerate(_records(body))]
    ids = [trial.turn_id for trial in trials if trial.turn_id]
    seen = set(source.space.turns.filter(turn_id__in=ids).values_list("turn_id", flat=True))
    for trial in trials:
        if trial.turn_id:
            trial.duplicate = trial.turn_id in seen
            seen.add(trial.turn_id)
    return DryRun("turns" in source.space.features, trials)


def _records(body: bytes) -> list[msgspec.Raw]:
    try:
        is_batch = "turns" in wire.decode(body, dict[str, msgspec.Raw])
    except Invalid:
        # Intake's own splitting says what is wrong, or which record of a batch is.
        is_batch = b'"turns"' in body
    return wire.split_batch(body, "turns", MAX_TURNS) if is_batch else [msgspec.Raw(body)]


def _try(source: Source, index: int, raw: msgspec.Raw) -> Trial:
    try:
        record = checked_record(source, raw, timezone.now())
        frame, contents = redact(record)
        cohort = Cohort(**prepare(source, frame, contents).cohort._asdict())
    except Problem as problem:
        return Trial(index, accepted=False, code=problem.code, detail=problem.detail)
    return Trial(
        index,
        accepted=True,
        turn_id=record.turn_id,
        content_mode=cohort.content_mode,
        completeness=cohort.completeness,
        omissions=record.omissions,
        keeping_flags=sorted(KEEPING_FLAGS.intersection(cohort.flags)),
        replay_blockers=blockers_of(cohort, source.space.recording.required_pins),
        masked={key: contents[key] for key in frame.masked},
    )
