"""Takes an erased handle out of the names and pins that cohorts and daily totals keep in clear."""

import msgspec

from apps.privacy.batches import locked_batch
from apps.privacy.erasure.spellings import Spelling
from apps.privacy.retired_cohorts import delete_retired, rename_model, retire
from apps.spaces.models import Space
from apps.turns.models import Cohort, DailyTokens
from apps.turns.records.record import Pins
from apps.turns.storage.cohorts import CohortFacts, renamed_cohort
from apps.turns.storage.variety import summary_of

_LONGEST_NAME = 256


def erase_from_cohorts(space: Space, spelling: Spelling) -> None:
    """Call it once the turns that had the handle are deleted or rewritten."""
    successors = {cohort: new for cohort in space.cohorts.iterator() if (new := _without(spelling, cohort))}
    models = DailyTokens.objects.filter(cohort__space=space).values_list("model", flat=True).distinct()
    names = {name: clean for name in models if (clean := spelling.erase(name)) != name}
    if not (successors or names):
        return
    with locked_batch(space.id):
        for cohort in space.cohorts.filter(id__in=[cohort.id for cohort in successors]):
            retire(cohort, successors[cohort])
        delete_retired(space)
        for name, clean in names.items():
            rename_model(space, name, clean[:_LONGEST_NAME])


def _without(spelling: Spelling, cohort: Cohort) -> CohortFacts | None:
    """Returns the same facts without the handle, or None if the cohort does not have it."""
    if not spelling.may_be_in(msgspec.json.encode([cohort.agent, cohort.model, cohort.build])):
        return None
    pins = msgspec.json.decode(cohort.build, type=Pins)
    agent, model = (spelling.erase(name)[:_LONGEST_NAME] for name in (cohort.agent, cohort.model))
    if spelling.erase_from(pins) or (agent, model) != (cohort.agent, cohort.model):
        return renamed_cohort(cohort, agent, model, pins) if cohort.build_hash else summary_of(cohort, agent)
    return None
