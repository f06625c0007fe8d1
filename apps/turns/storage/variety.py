"""How many different builds, agents and models one day may have before we treat them as a sender's mistake.

A request id in a pin or a name makes every turn a cohort of its own. The turns are stored as they were sent, but the
check-up reports it, the change log stops following it, and after retention the totals keep only a summary.
"""

import hashlib

import msgspec

from apps.turns.models import Cohort
from apps.turns.storage.cohorts import CohortFacts

# For one agent.
MOST_BUILDS = 100
# Agent names, or model names, for one source.
MOST_NAMES = 200

OTHER_AGENTS = "(other agents)"
OTHER_MODELS = "(other models)"


def summary_of(cohort: Cohort, agent: str) -> CohortFacts:
    """Returns a cohort that counts the same in every total, but has no build and no model. No turn is in it."""
    facts = CohortFacts._make(getattr(cohort, name) for name in CohortFacts._fields)
    facts = facts._replace(id=0, agent=agent, model="", build_hash="", build="{}")
    identity = hashlib.sha256(msgspec.json.encode(facts)).digest()
    return facts._replace(id=int.from_bytes(identity[:8], signed=True))
