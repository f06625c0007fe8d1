"""What changed between a run and the last good one before it."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from apps.access.gate import Person
from apps.access.rules import DOCUMENT_ACTIONS
from apps.approvals.changes import changes_between
from apps.console.scenarios.wording import CHANGE_NAMES
from apps.replay import changes
from apps.replay.models import Judgement
from apps.replay.pins import PinChange, pin_changes
from apps.spaces import documents
from apps.spaces.models import Space
from apps.turns.models import Turn

MOST_SHOWN = 30


@dataclass(frozen=True)
class Entry:
    """One row of a table of changes."""

    at: datetime
    label: Any
    name: str | None
    before: str | None
    after: str | None
    rollback: bool
    agent: str | None = None
    diff_id: Any = None


@dataclass(frozen=True)
class Suspects:
    since: datetime
    # Between the build that was good and the one that ran.
    pins: list[tuple[Any, PinChange]]
    # In the settings, and in the builds that the scenario's agents recorded with. Newest first.
    timeline: list[Entry]
    has_more: bool


def entry_of(change: changes.Change) -> Entry:
    label = CHANGE_NAMES[change.kind]
    return Entry(
        change.at,
        label,
        change.name,
        change.before,
        change.after,
        change.rollback,
        change.agent,
        change.diff_id,
    )


def suspects_of(person: Person, space: Space, judgement: Judgement, turns: Collection[Turn]) -> Suspects:
    """Lists what changed since the run's baseline, or since the recording if it has none."""
    run, baseline = judgement.run, judgement.baseline
    if baseline:
        since, good_builds = baseline.run.created_at, [baseline.run.pins]
    else:
        since = min((turn.started_at for turn in turns), default=judgement.scenario.created_at)
        good_builds = [turn.cohort.pins for turn in turns]
    differences = dict.fromkeys(change for good in good_builds for change in pin_changes(good, run.pins))
    # The memory engine adds its own pin to a recording, and no runner's build has it.
    pins = [(CHANGE_NAMES[change.kind], change) for change in differences if change.kind != "compiler"]

    switches = changes.switches_of(space).filter(
        agent__in={turn.cohort.agent for turn in turns}, at__gt=since, at__lte=run.created_at
    )
    timeline = [entry_of(change) for change in changes.build_changes(list(switches[: MOST_SHOWN + 1]))]
    for setting in changes.setting_changes(space, run.created_at)[: MOST_SHOWN + 1]:
        if setting.at > since and person.may(DOCUMENT_ACTIONS[setting.document_type], space):
            timeline += _setting_entries(space, setting)
    timeline.sort(key=lambda entry: entry.at, reverse=True)
    return Suspects(since, pins, timeline[:MOST_SHOWN], len(timeline) > MOST_SHOWN)


def _setting_entries(space: Space, setting: changes.SettingChange) -> list[Entry]:
    before, after = (documents.parse(setting.document_type, side) for side in (setting.before, setting.after))
    return [
        Entry(setting.at, one.subject, None, one.before, one.after, setting.rollback, diff_id=setting.diff_id)
        for one in changes_between(space, setting.document_type, before, after)
    ]
