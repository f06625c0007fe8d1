"""What a run did not show: turns that never completed, and calls that got no recorded answer."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec

from apps.audit.actors import Actor
from apps.replay.models import Judgement
from apps.replay.recordings import read_recordings
from apps.replay.verdicts import TurnStats
from apps.spaces.models import Space
from apps.turns.models import Turn


@dataclass(frozen=True)
class Divergence:
    position: int
    stats: TurnStats
    # A runner only counts the calls that diverged, so these are the recording's tools among which they were.
    tools: list[str]
    every_call: bool
    normalized_tools: list[str]


@dataclass(frozen=True)
class Gaps:
    # Positions in the scenario.
    never_completed: list[int]
    divergences: list[Divergence]
    checked_nothing: bool
    unchecked_assertions: int
    denial_went_unchecked: bool


def gaps_of(space: Space, judgement: Judgement, turns: Mapping[int, Turn], *, actor: Actor) -> Gaps:
    """`turns` are the scenario's live ones, by row."""
    steps = {step.turn_id: step for step in judgement.scenario.steps.all()}
    played = [one for one in msgspec.convert(judgement.turns, list[TurnStats]) if one.turn_id in steps]
    diverged = [one for one in played if one.divergent_executions and steps[one.turn_id].turn_row in turns]
    recordings = read_recordings(space, [turns[steps[one.turn_id].turn_row] for one in diverged], actor=actor)
    divergences = []
    for stats, recording in zip(diverged, recordings, strict=True):
        tools = list(dict.fromkeys(call.label for call in recording.tools))
        divergences.append(
            Divergence(
                position=steps[stats.turn_id].position,
                stats=stats,
                tools=tools,
                every_call=stats.divergent_calls >= len(recording.tools) > 0,
                normalized_tools=[tool for tool in tools if tool in space.recording.normalizers],
            )
        )
    checks = [one["passed"] + one["failed"] for one in judgement.assertions]
    denials = {one.id for one in judgement.scenario.assertions if one.kind == "no_denial_with_results"}
    return Gaps(
        never_completed=[steps[one.turn_id].position for one in played if not one.completed],
        divergences=divergences,
        checked_nothing=bool(judgement.completed) and not any(checks),
        unchecked_assertions=sum(bool(one["not_checked"]) for one in judgement.assertions),
        denial_went_unchecked=any(one["not_checked"] for one in judgement.assertions if one["id"] in denials),
    )
