"""Changes stored records. No other module may do so."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from apps.audit.actors import Actor
from apps.audit.services import Act, write_receipts
from apps.conversations.models import ChangedRows
from apps.core.db import bulk
from apps.spaces.models import Space
from apps.turns.ingest.parents import ensure_parents, limit_cohorts
from apps.turns.ingest.preparation import Prepared, record_columns
from apps.turns.models import Turn, TurnBody, UngroupedTurn
from apps.turns.records.frames import open_record_json, read_record, record_digest
from apps.turns.storage.macs import changing
from apps.turns.storage.totals import Tally, delete_empty_totals


@dataclass(frozen=True)
class Rewrite:
    # The caller locks it with `select_for_update`, and loads it with its body.
    turn: Turn
    new: Prepared
    # Columns of the turn to set besides those that follow from the record.
    columns: dict[str, Any] = field(default_factory=dict)


def rewrite_turns(space: Space, rewrites: Sequence[Rewrite], *, cause: str, actor: Actor) -> None:
    """Needs the space's content lock.

    A kept turn's index entry does not change. A receipt gives the record's digest before and after instead.
    """
    kept = [rewrite.turn.id for rewrite in rewrites if rewrite.turn.kept_at]
    with changing(Turn.objects.filter(id__in=kept)):
        acts = _store(space, rewrites, cause)
    ChangedRows.note(space, ChangedRows.Kind.TURNS, (rewrite.turn.id for rewrite in rewrites))
    write_receipts(space.id, acts, actor=actor)


def _store(space: Space, rewrites: Sequence[Rewrite], cause: str) -> list[Act]:
    tally, acts, failed = Tally(), [], []
    limit_cohorts([rewrite.new for rewrite in rewrites])
    left = {key for rewrite in rewrites for key in _conversations_left(rewrite)}
    held = set(space.conversations.filter(id__in=left, held=True).values_list("id", flat=True))
    for rewrite in rewrites:
        turn, new = rewrite.turn, rewrite.new
        old_json = open_record_json(space.vault, turn.turn_id, turn.body.frame)
        columns = record_columns(space, new)
        # Turning `pii_model` off does not release arguments that the pass has yet to see.
        columns["awaits_second_pass"] |= turn.awaits_second_pass and new.body.contents is not None
        columns |= rewrite.columns
        if holding := held.intersection(_conversations_left(rewrite)):
            # A sender must not be able to move a turn out of a legal hold. A hold covers a turn through its
            # conversation or its task, so the held key is kept as the task.
            columns["task_id"] = min(holding)
        Turn.objects.filter(id=turn.id).update(**columns)
        TurnBody.objects.filter(turn_id=turn.id).update(frame=new.body.frame, contents=new.body.contents)
        old = read_record(old_json)
        if new.has_failed or "error" in old.flags:
            failed.append({"turn_id": turn.id, "space_id": space.id})
        tally.add(turn.cohort_id, old, times=-1)
        tally.add(new.cohort.id, new.record)
        new_json = open_record_json(space.vault, turn.turn_id, new.body.frame)
        if turn.kept_at and old_json != new_json:
            digests = {"before": record_digest(old_json).hex(), "after": record_digest(new_json).hex()}
            target, detail = f"turn:{turn.turn_id}", {"cause": cause, **digests}
            acts.append(Act("turn.rewritten", target, detail, conversation_key=turn.conversation_id))

    bulk.insert_new(UngroupedTurn, failed)
    ensure_parents(space, [rewrite.new for rewrite in rewrites])
    tally.save()
    delete_empty_totals({rewrite.turn.cohort_id for rewrite in rewrites})
    return acts


def _conversations_left(rewrite: Rewrite) -> list[UUID]:
    before = (rewrite.turn.conversation_id, rewrite.turn.task_id)
    return [key for key in before if key and key not in rewrite.new.anchor.keys]
