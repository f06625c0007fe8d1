"""The facts that a turn shares with others, and what they mean for replay."""

import hashlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple
from uuid import UUID

import msgspec
from django.db.models import Q, QuerySet

from apps.core.crypto.canonical import canonical
from apps.spaces.documents import PINS
from apps.spaces.models import Source
from apps.turns.models import Cohort
from apps.turns.records.record import CompilerPins, Pins, TurnRecord

# Only a pin or a name that changes on every turn makes a filter match more cohorts than this.
MOST_COHORT_IDS = 5000
CohortIds = list[int] | QuerySet[Cohort, int]


class CohortFacts(NamedTuple):
    """The columns of a `Cohort`."""

    id: int
    space_id: UUID
    source_id: UUID
    agent: str
    kind: str
    content_mode: str
    fidelity: str
    completeness: str
    flag_set: str
    model: str
    reports_cost: bool
    is_sub_turn: bool
    pin_set: str
    build_hash: str
    build: str


class Blocker(msgspec.Struct, frozen=True):
    reason: Literal["content_mode", "fidelity", "completeness", "missing_pin", "sub_turn"]
    value: str


# A sub-turn without pins of its own is replayed as part of the turn around it, and cannot be replayed alone.
WITH_OUTER_TURN = Blocker("sub_turn", "replay_outer_turn")


def cohort_of(source: Source, record: TurnRecord) -> CohortFacts:
    pins = record.build.pins
    if pins.niadra:
        # The hash of the context pack differs for every customer, so it is left out of the build.
        compiler = pins.niadra.compiler
        pins = msgspec.structs.replace(pins, niadra=CompilerPins(compiler) if compiler else None)
    model = pins.model or next((call.name for call in record.calls if call.kind == "model" and call.name), "")
    shared = (
        *(record.agent.name, record.kind, record.content_mode, record.fidelity, record.completeness),
        *(_between_commas(record.flags), model, record.cost is not None),
    )
    is_sub_turn = bool(record.agent.parent_turn_id)
    return _cohort(source.space_id, source.id, shared, is_sub_turn, msgspec.json.encode(pins))


def renamed_cohort(cohort: Cohort, agent: str, model: str, pins: Pins) -> CohortFacts:
    """The cohort that its turns would have with these names and pins."""
    shared = (
        *(agent, cohort.kind, cohort.content_mode, cohort.fidelity, cohort.completeness),
        *(cohort.flag_set, model, cohort.reports_cost),
    )
    return _cohort(cohort.space_id, cohort.source_id, shared, cohort.is_sub_turn, msgspec.json.encode(pins))


@lru_cache(maxsize=512)
def _cohort(
    space_id: UUID, source_id: UUID, shared: tuple, is_sub_turn: bool, pins_json: bytes
) -> CohortFacts:
    pins = msgspec.json.decode(pins_json)
    build = canonical(pins)
    build_hash = hashlib.sha256(build).hexdigest()
    # Top-level turns keep the cohort ids that they had before sub-turns were told apart.
    facts = [source_id, shared, build_hash, *(["sub_turn"] if is_sub_turn else [])]
    identity = hashlib.sha256(msgspec.json.encode(facts)).digest()
    pin_set = _between_commas([pin for pin in PINS if pin in pins])
    number = int.from_bytes(identity[:8], signed=True)
    return CohortFacts._make(
        (number, space_id, source_id, *shared, is_sub_turn, pin_set, build_hash, build.decode())
    )


def ids_of(cohorts: QuerySet[Cohort]) -> CohortIds:
    """Returns ids to filter turns by. The planner needs the ids themselves to tell rare cohorts from common ones.

    When there are too many to list in a query, it returns a subquery instead.
    """
    ids = cohorts.values_list("id", flat=True)
    first = list(ids[: MOST_COHORT_IDS + 1])
    return first if len(first) <= MOST_COHORT_IDS else ids


def _between_commas(names: Sequence[str]) -> str:
    return f",{','.join(names)}," if names else ""


# The columns that `blockers_of` reads.
BLOCKER_COLUMNS = ("content_mode", "fidelity", "completeness", "pin_set", "is_sub_turn")


def blockers_of(cohort: Cohort, required_pins: Sequence[str]) -> list[Blocker]:
    """Returns why the cohort's turns cannot be replayed.

    This is never stored, so a change to the required pins applies to old turns without rewriting them.
    """
    blockers = []
    if cohort.content_mode == "hash_only":
        blockers.append(Blocker("content_mode", cohort.content_mode))
    if cohort.fidelity != "gold":
        blockers.append(Blocker("fidelity", cohort.fidelity))
    if cohort.completeness != "complete":
        blockers.append(Blocker("completeness", cohort.completeness))
    missing = [Blocker("missing_pin", pin) for pin in required_pins if f",{pin}," not in cohort.pin_set]
    return blockers + ([WITH_OUTER_TURN] if missing and cohort.is_sub_turn else missing)


def where_blockers(
    cohorts: QuerySet[Cohort],
    required_pins: Sequence[str],
    accepts: Callable[[list[Blocker]], bool],
    path: str = "",
) -> Q:
    """Returns a condition for those cohorts whose blockers pass `accepts`, or for the rows that reach them by `path`.

    Blockers depend on a few columns with few values, so its size does not grow with the number of cohorts.
    """
    condition = Q(**{f"{path}fidelity": ""})  # Matches no cohort.
    for shape in cohorts.values(*BLOCKER_COLUMNS).distinct():
        if accepts(blockers_of(Cohort(**shape), required_pins)):
            condition |= Q(**{path + name: value for name, value in shape.items()})
    return condition


def faults_among(blockers: Sequence[Blocker]) -> list[Blocker]:
    """The blockers that the integrator has to do something about."""
    return [blocker for blocker in blockers if blocker != WITH_OUTER_TURN]
