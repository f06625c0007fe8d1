"""Takes out of use the cohorts whose agent, model or pins name an erased person.

A cohort is never changed, since its id is the hash of its facts. What it counted moves to a successor that has
the same facts without the name, and it is deleted once no turn needs it.
"""

import hashlib
from typing import Any

import msgspec
from django.db.models import CASCADE

from apps.core.db import bulk
from apps.core.db.locks import lock
from apps.privacy.models import RetiredCohort
from apps.spaces.models import Space
from apps.turns.models import Cohort, DailyTokens, IndexEntry, RecentTokens, Turn
from apps.turns.storage.cohorts import CohortFacts
from apps.turns.storage.totals import merge_totals, unique_key


def retire(cohort: Cohort, successor: CohortFacts) -> None:
    """Like every function here, this needs the space's exclusive content lock."""
    bulk.insert_new(Cohort, [successor._asdict()])
    RetiredCohort.objects.get_or_create(cohort=cohort, defaults={"successor_id": successor.id})


def delete_retired(space: Space) -> None:
    """Deletes the retired cohorts that have no turn left.

    A held turn, or one that arrived after the erasure, keeps its cohort until it is deleted or rewritten.
    """
    # The job that follows builds must not point a new row at a cohort that is being deleted.
    lock("builds")
    waiting = RetiredCohort.objects.filter(cohort__space=space)
    for cohort_id in list(waiting.values_list("cohort_id", flat=True)):
        if not Turn.objects.filter(cohort_id=cohort_id).exists():
            retired = waiting.select_related("cohort", "successor").get(cohort_id=cohort_id)
            _hand_over(retired.cohort, retired.successor)
            _delete_unless_indexed(retired.cohort, retired.successor)


def rename_model(space: Space, name: str, new_name: str) -> None:
    """Renames a model in the token totals, which store its name apart from the cohort."""
    for table in (DailyTokens, RecentTokens):
        merge_totals(table.objects.filter(cohort__space=space, model=name), lambda _row: {"model": new_name})


def _hand_over(cohort: Cohort, successor: Cohort) -> None:
    """Points the daily totals and the change log, and any other table of the kind, at the successor."""
    relations: Any = Cohort._meta.get_fields(include_hidden=True)
    for relation in relations:
        model = relation.related_model
        if (
            relation.concrete
            or model in (Turn, IndexEntry)
            or getattr(relation, "on_delete", None) is CASCADE
        ):
            continue
        column = relation.remote_field.attname
        rows = model.objects.filter(**{column: cohort.id})
        if unique_key(model):
            merge_totals(rows, lambda _row: {"cohort_id": successor.id})
        else:
            copied = {field.name for field in model._meta.fields} & {"agent", "build_hash"}
            own = {
                name: getattr(successor, name) for name in copied if relation.remote_field.name == "cohort"
            }
            rows.update(**{column: successor.id}, **own)


def _delete_unless_indexed(cohort: Cohort, successor: Cohort) -> None:
    """A kept turn's index entry is sealed with the agent and build hash of its first cohort.

    Those two must stay for as long as the entry does, so the entry gets a copy of the cohort with clean pins.
    """
    entries = IndexEntry.objects.filter(space_id=cohort.space_id, cohort=cohort)
    if entries.exists():
        if (cohort.build, cohort.model) == (successor.build, successor.model):
            return
        identity = hashlib.sha256(msgspec.json.encode([cohort.id, successor.id])).digest()
        facts = CohortFacts._make(getattr(cohort, name) for name in CohortFacts._fields)._replace(
            id=int.from_bytes(identity[:8], signed=True), build=successor.build, model=successor.model
        )
        bulk.insert_new(Cohort, [facts._asdict()])
        RetiredCohort.objects.get_or_create(cohort_id=facts.id, defaults={"successor": successor})
        entries.update(cohort_id=facts.id)
    cohort.delete()
