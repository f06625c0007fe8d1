"""Makes a scenario of a problem, so that a fix can be tested on the turns that had it."""

from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.core.errors import Conflict
from apps.problems.models import Problem
from apps.problems.selectors import turns_of
from apps.replay.models import Scenario
from apps.replay.scenarios import LONGEST_NAME, create_scenario
from apps.replay.selectors import replayable_among
from apps.turns.models import Turn
from apps.turns.storage.cohorts import WITH_OUTER_TURN, blockers_of
from apps.turns.storage.retention import live_turns

MOST_TURNS = 3
_LOOKED_AT = 200
_DEEPEST = 8


def make_scenario(problem: Problem, *, actor: Actor) -> Scenario:
    """Its name has the agent and the tool but not the error, because a scenario outlives its turns."""
    if not (turns := turns_to_replay(problem)):
        raise Conflict(_("None of this problem's latest turns can be replayed."), code="not_replayable")
    names = dict.fromkeys(name for name in (problem.agent, problem.name) if name)
    name = _("Problem: %(names)s") % {"names": ", ".join(names) or problem.source.name}
    turn_ids = [turn.turn_id for turn in turns]
    return create_scenario(problem.space, turn_ids=turn_ids, name=name[:LONGEST_NAME], actor=actor)


def turns_to_replay(problem: Problem) -> list[Turn]:
    """Its latest replayable turns, oldest first. A sub-turn with no pins is replayed by the turn around it."""
    space, turns = problem.space, turns_of(problem, None, _LOOKED_AT).items
    found = set(replayable_among(space, turns))
    for _level in range(_DEEPEST):
        pins = space.recording.required_pins
        inner = [turn for turn in turns if WITH_OUTER_TURN in blockers_of(turn.cohort, pins)]
        if not inner:
            break
        outer = live_turns(space).filter(turn_id__in={turn.parent_turn_id for turn in inner})
        turns = list(outer.prefetch_related("cohort"))
        found.update(replayable_among(space, turns))
    return sorted(found, key=lambda turn: (turn.started_at, turn.id))[-MOST_TURNS:]
