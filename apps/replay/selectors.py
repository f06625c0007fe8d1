from collections.abc import Iterable, Sequence
from contextlib import suppress
from uuid import UUID

from django.db.models import OuterRef, QuerySet, Subquery
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.conversations.selectors import belonging_to, is_held, with_aliases
from apps.core.errors import NotFound
from apps.replay.assertions import Assertion
from apps.replay.models import Judgement, Run, Scenario, Step
from apps.spaces.documents import Recording
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.storage.cohorts import blockers_of
from apps.turns.storage.retention import expires_at, live_turns

MAX_TURNS = 50
NEWEST_FIRST = ("-created_at", "-id")


def scenarios_of(space: Space) -> QuerySet[Scenario]:
    return space.scenarios.prefetch_related("steps")


def scenarios_named(space: Space, ids: Iterable[str | UUID]) -> QuerySet[Scenario]:
    return scenarios_of(space).filter(id__in=_uuids(ids))


def scenario_in(space: Space, scenario_id: str | UUID) -> Scenario:
    if scenario := scenarios_named(space, [scenario_id]).first():
        return scenario
    raise NotFound(_("There is no such scenario in this space."))


def run_in(space: Space, run_id: str) -> Run:
    if run := space.runs.filter(id__in=_uuids([run_id])).first():
        return run
    raise NotFound(_("There is no such run in this space."))


def _uuids(ids: Iterable[str | UUID]) -> list[UUID]:
    """The protocol's ids are any text. One that is not spelled as we spell them names nothing."""
    found = []
    for text in map(str, ids):
        with suppress(ValueError):
            if str(UUID(text)) == text:
                found.append(UUID(text))
    return found


def turns_of(space: Space, scenarios: Sequence[Scenario] | QuerySet[Scenario]) -> QuerySet[Turn]:
    """Those that are still there."""
    rows = Step.objects.filter(scenario__in=scenarios).values("turn_row")
    return live_turns(space).filter(id__in=rows)


def turns_by_row(space: Space, scenarios: Sequence[Scenario] | QuerySet[Scenario]) -> dict[int, Turn]:
    """Keyed as `Step.turn_row` is, each with its cohort."""
    return {turn.id: turn for turn in turns_of(space, scenarios).prefetch_related("cohort")}


def latest_turns(space: Space, conversation_key: UUID, most: int = MAX_TURNS) -> list[Turn]:
    """The end of a conversation or task, oldest first, without the sub-turns that a turn of it plays."""
    turns = live_turns(space).filter(belonging_to(with_aliases([conversation_key])))
    outer = turns.exclude(parent_turn_id__in=turns.values("turn_id"))
    return list(outer.prefetch_related("cohort").order_by("-started_at", "-id")[:most])[::-1]


def replayable_among(space: Space, turns: Sequence[Turn]) -> list[Turn]:
    return [turn for turn in turns if not blockers_of(turn.cohort, space.recording.required_pins)]


def latest_judgements(
    scenarios: Sequence[Scenario], *, only_baselines: bool = False
) -> dict[UUID, Judgement]:
    """By scenario id."""
    own = Judgement.objects.filter(scenario=OuterRef("id")).order_by("-number")
    if only_baselines:
        own = own.filter(is_baseline=True)
    wanted = Scenario.objects.filter(id__in=[scenario.id for scenario in scenarios])
    latest = Judgement.objects.filter(id__in=wanted.values(latest=Subquery(own.values("id")[:1])))
    return {judgement.scenario_id: judgement for judgement in latest.select_related("run")}


def assertions_by_version(scenario: Scenario, versions: Iterable[int]) -> dict[int, list[Assertion]]:
    """A version that was replaced under release 0.2.0 or earlier is missing."""
    earlier = scenario.revisions.filter(version__in=versions)
    return {one.version: one.assertions for one in earlier} | {scenario.version: scenario.assertions}


def scenarios_broken_by(space: Space, recording: Recording) -> list[Scenario]:
    """The active scenarios with a turn that would stop being replayable, or expire at once, under it."""
    active, now = space.scenarios.filter(status=Scenario.Status.ACTIVE), timezone.now()
    held = set(turns_of(space, active).filter(is_held(space)).values_list("id", flat=True))

    def breaks(turn: Turn) -> bool:
        if turn.id not in held and expires_at(turn, recording) <= now:
            return True
        replayable = not blockers_of(turn.cohort, space.recording.required_pins)
        return replayable and bool(blockers_of(turn.cohort, recording.required_pins))

    broken = {row for row, turn in turns_by_row(space, active).items() if breaks(turn)}
    if not broken:
        return []
    scenarios = active.prefetch_related("steps").order_by(*NEWEST_FIRST)
    return [one for one in scenarios if any(step.turn_row in broken for step in one.steps.all())]
