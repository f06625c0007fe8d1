"""Changes turns that are already stored, when their sender adds spans or sends the SDK's own record.

Lock the turns before the transaction touches the daily totals. Other batches wait on those rows, so a
transaction that holds them must not then wait for a turn.
"""

from collections.abc import Collection, Sequence
from functools import partial

from django.utils import timezone

from apps.audit.actors import Actor
from apps.conversations.selectors import marked_conversations
from apps.core.damage import readable
from apps.spaces.models import Space
from apps.turns.ingest.admission import admit, announce_flagged
from apps.turns.ingest.recalled import leave_out_removed
from apps.turns.models import Turn
from apps.turns.records.frames import open_body, open_frame
from apps.turns.records.record import KEEPING_FLAGS
from apps.turns.storage.keeping import keep, lock_keeping
from apps.turns.storage.macs import update_turns
from apps.turns.storage.removal import delete_turns
from apps.turns.storage.retention import live_turns
from apps.turns.storage.rewriting import Rewrite, rewrite_turns
from apps.turns.storage.totals import Tally, delete_empty_totals


def lock_turns(space: Space, turn_ids: Collection[str]) -> list[Turn]:
    """Locks and returns those that are neither expired nor damaged, each with its cohort and body."""
    lock_keeping(space)
    rows = live_turns(space).filter(turn_id__in=turn_ids).order_by("turn_id").select_for_update()
    # Read after the wait: a join in the locking query could return the body from before it.
    locked = list(rows.values_list("id", flat=True))
    turns = Turn.objects.filter(id__in=locked).select_related("cohort", "body").order_by("id")
    return [turn for turn, _body in readable(turns, partial(open_body, space.vault))]


def revise_turns(space: Space, rewrites: Sequence[Rewrite], *, cause: str, actor: Actor) -> list[Rewrite]:
    """Rewrites turns from `lock_turns`, and keeps those that intake would have kept in their new form.

    Returns the rewrites that it left undone because they belong to an erased conversation.
    """
    if not rewrites:
        return []
    now = timezone.now()
    marked = marked_conversations(rewrite.new.anchor for rewrite in rewrites)
    wanted: list[Rewrite] = []
    erased: list[Rewrite] = []
    for rewrite in rewrites:
        rewrite.new.kept_reason = ""
        (wanted if admit(space, rewrite.new, marked, now) else erased).append(rewrite)
    # A hold keeps the recalled events that a stored turn already has, and a late span must not take them away.
    held = (
        one.turn for one in wanted if any(key in marked and marked[key].held for key in one.new.anchor.keys)
    )
    leave_out_removed(space, (rewrite.new for rewrite in wanted), held)
    rewrite_turns(space, wanted, cause=cause, actor=actor)

    to_keep = [rewrite for rewrite in wanted if _has_new_reason_to_stay(rewrite)]
    for reason in sorted({rewrite.new.kept_reason for rewrite in to_keep}):
        rows = [rewrite.turn.id for rewrite in to_keep if rewrite.new.kept_reason == reason]
        keep(space, Turn.objects.filter(id__in=rows), Turn.KeptReason(reason))
    if joined := [one.turn.id for one in wanted if one.new.in_complaint and not one.turn.complaint_at]:
        update_turns(Turn.objects.filter(id__in=joined), complaint_at=now)
    announce_flagged(space, (rewrite.new for rewrite in to_keep), now)
    return erased


def withdraw_turns(space: Space, turns: Sequence[Turn], *, cause: str, actor: Actor) -> None:
    """Deletes turns from `lock_turns` whose calls have moved to other turns, and takes them out of the totals."""
    if not turns:
        return
    tally = Tally()
    for turn in turns:
        tally.add(turn.cohort_id, open_frame(space.vault, turn.turn_id, turn.body.frame).record, times=-1)
    tally.save()
    delete_empty_totals({turn.cohort_id for turn in turns})
    delete_turns(space, [turn.id for turn in turns], cause=cause, actor=actor)


def _has_new_reason_to_stay(rewrite: Rewrite) -> bool:
    if rewrite.new.kept_reason == Turn.KeptReason.FLAG:
        return KEEPING_FLAGS.isdisjoint(rewrite.turn.cohort.flags)
    return bool(rewrite.new.kept_reason) and not rewrite.turn.kept_at
