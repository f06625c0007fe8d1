"""Limits how many cohorts a source can make in a day.

A request id in a pin or a name would make every turn a cohort of its own. Past a limit, a turn goes into a summary
instead: a cohort with no build and no model, and perhaps not even its agent. The turn's row keeps those itself,
and `turn.cohort` shows them, so only totals and the change log see the summary.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date
from uuid import UUID

import msgspec

from apps.turns.models import Cohort
from apps.turns.storage.cohorts import CohortFacts

# For one agent.
MOST_BUILDS = 100
# Agent names, or model names, for one source.
MOST_NAMES = 200
# For all of a source's agents together.
MOST_BUILDS_OF_A_SOURCE = 1000

OTHER_AGENTS = "(other agents)"
OTHER_MODELS = "(other models)"

# The ids of cohorts that this process has stored turns in. Intake asks the database only about others.
stored_ids: set[int] = set()
_MOST_REMEMBERED = 100_000


def summary_of(cohort: Cohort | CohortFacts, agent: str) -> CohortFacts:
    """Returns a cohort that counts the same in every total, but has no build and no model."""
    facts = CohortFacts._make(getattr(cohort, name) for name in CohortFacts._fields)
    facts = facts._replace(id=0, agent=agent, model="", build_hash="", build="{}")
    identity = hashlib.sha256(msgspec.json.encode(facts)).digest()
    return facts._replace(id=int.from_bytes(identity[:8], signed=True))


def remember_stored(cohort_ids: Iterable[int]) -> None:
    if len(stored_ids) > _MOST_REMEMBERED:
        stored_ids.clear()
    stored_ids.update(cohort_ids)


def summaries_for(cohorts: Iterable[CohortFacts], today: date) -> dict[int, CohortFacts]:
    """Returns, by id, a summary for each cohort that there is no room for.

    Batches that arrive together do not see each other, so they may pass a limit by what they hold.
    """
    unknown: dict[UUID, dict[int, CohortFacts]] = defaultdict(dict)
    for cohort in cohorts:
        if cohort.id not in stored_ids:
            unknown[cohort.source_id][cohort.id] = cohort
    return {
        cohort_id: summary
        for source_id, new in unknown.items()
        for cohort_id, summary in _past_the_limits(source_id, new.values(), today).items()
    }


def _past_the_limits(source_id: UUID, new: Collection[CohortFacts], today: date) -> dict[int, CohortFacts]:
    stored, columns = Cohort.objects.filter(source_id=source_id), ("agent", "model", "build_hash")
    todays = set(stored.filter(first_day=today).values_list(*columns))
    if len(todays) + len(new) <= min(MOST_BUILDS, MOST_NAMES, MOST_BUILDS_OF_A_SOURCE):
        return {}
    # A name or a build that the source already has is never turned away, with whatever flags it comes.
    of_these_agents = stored.filter(agent__in={cohort.agent for cohort in new})
    agents = set(of_these_agents.values_list("agent", flat=True).distinct())
    builds = set(of_these_agents.filter(build_hash__in={one.build_hash for one in new}).values_list(*columns))
    added: dict[str, int] = defaultdict(int)
    for agent, _model, build_hash in todays:
        added[agent] += bool(build_hash)

    summaries, in_all = {}, sum(added.values())
    for cohort in new:
        agent, build = cohort.agent, (cohort.agent, cohort.model, cohort.build_hash)
        if build in builds:
            continue
        if agent not in agents and agent not in added and len(added) >= MOST_NAMES:
            summaries[cohort.id] = summary_of(cohort, OTHER_AGENTS)
        elif added[agent] >= MOST_BUILDS or in_all >= MOST_BUILDS_OF_A_SOURCE:
            summaries[cohort.id] = summary_of(cohort, agent)
        else:
            builds.add(build)
            added[agent], in_all = added[agent] + 1, in_all + 1
    return summaries
