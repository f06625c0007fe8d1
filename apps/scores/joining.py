"""Joins scores to their turns, and keeps the turns that got a thumbs-down.

A score may come before its turn, so a job looks again until the turn is there. Intake of turns does no work for
scores. The job also looks once more after `SETTLES_IN`, because late spans can change a turn's agent and build.
For a thumbs-down on a conversation it goes on looking, because any of its turns may still be on the way.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Max
from django.utils import timezone

from apps.conversations.selectors import alias_groups, belonging_to, with_aliases
from apps.core.chunks import in_chunks
from apps.core.db import bulk
from apps.scores.meaning import is_thumbs_down
from apps.scores.models import Comment, Score
from apps.scores.totals import Tally
from apps.spaces.documents import SHORT_TIER
from apps.spaces.models import Space
from apps.turns.ingest.admission import flagged_event
from apps.turns.models import Turn
from apps.turns.storage.keeping import keep, lock_keeping
from apps.turns.storage.retention import live_turns
from apps.webhooks import feed

SETTLES_IN = timedelta(minutes=10)
# A thumbs-down on a conversation keeps up to this many of its newest turns.
MOST_KEPT = 500
_BATCH = 200


def join_due_scores() -> None:
    due = Score.objects.filter(check_at__lte=timezone.now())
    by_space = defaultdict(list)
    for space_id, score_id in due.order_by("check_at").values_list("space_id", "id")[: 50 * _BATCH]:
        by_space[space_id].append(score_id)
    for space in Space.objects.filter(id__in=by_space):
        for ids in in_chunks(by_space[space.id], _BATCH):
            with transaction.atomic():
                lock_keeping(space)
                join(space, list(due.filter(id__in=ids).select_related("grade")), Tally())


def next_check(created_at: datetime, now: datetime, *, found: bool) -> datetime | None:
    """When to look again for what a score judges. The longer it has waited, the less often that is."""
    age = now - created_at
    if found:
        return created_at + SETTLES_IN if age < SETTLES_IN else None
    if age >= SHORT_TIER:
        return None
    return now if age < timedelta(minutes=2) else now + min(age / 20, SETTLES_IN)


def redirect_scores(new_turn_ids: Mapping[int, str]) -> None:
    """Call it before deleting turns, given by row id, whose calls now belong to other turns."""
    for row_id, turn_id in new_turn_ids.items():
        Score.objects.filter(turn_id=row_id).update(
            turn=None, sought_turn_id=turn_id, check_at=timezone.now()
        )


def join(space: Space, scores: Sequence[Score], tally: Tally) -> None:
    """Takes scores that are stored and counted, and saves `tally`. Needs `lock_keeping`."""
    now, judged = timezone.now(), _judged_turns(space, scores)
    thumbs_down = {
        score: _turns_kept_by(space, score, judged[score.id])
        for score in scores
        if score.id in judged and is_thumbs_down(score)
    }
    columns = ("turn_id", "cohort_id", "check_at")
    changes: dict[str, dict[UUID, object]] = {column: {} for column in columns}
    without_text, newly_joined = [], []
    for score in scores:
        before = [getattr(score, column) for column in columns]
        if (turn := judged.get(score.id)) and not _is_settled(score):
            if not score.cohort_id:
                newly_joined.append(score)
                # A comment may quote the turn, so it also follows the mode of that turn's source.
                if space.recording.mode_of(turn.cohort.source_id) == "hash_only":
                    without_text.append(score.id)
            tally.add(score, times=-1)
            score.cohort_id, score.turn = turn.cohort_id, None if score.conversation_id else turn
            tally.add(score)
        score.check_at = _next_check_of(score, now, found=bool(turn))
        for column, old in zip(columns, before, strict=True):
            if getattr(score, column) != old:
                changes[column][score.id] = getattr(score, column)
    for column, values in changes.items():
        bulk.set_each(Score, column, values)
    Comment.objects.filter(score_id__in=without_text).delete()
    tally.save()
    renewing = _first_of_their_senders([score for score in newly_joined if score in thumbs_down])
    _renew(space, {row_id for score in renewing for row_id in thumbs_down[score]})
    _keep(space, set().union(*thumbs_down.values()), now)


def _is_settled(score: Score) -> bool:
    """Whether a conversation's score is past the time in which a newer turn becomes one that it judges."""
    is_late = bool(score.check_at and score.check_at > score.created_at + SETTLES_IN)
    return is_late and bool(score.conversation_id and score.cohort_id)


def _next_check_of(score: Score, now: datetime, *, found: bool) -> datetime | None:
    if not (score.sought_turn_id or score.conversation_id):
        return None
    age = now - score.created_at
    if found and score.conversation_id and is_thumbs_down(score) and SETTLES_IN <= age < SHORT_TIER:
        # The wait doubles, and is never as long as a turn stays.
        return now + min(age, SHORT_TIER / 2)
    return next_check(score.created_at, now, found=found)


def _judged_turns(space: Space, scores: Sequence[Score]) -> dict[UUID, Turn]:
    """By score: its turn, or the top-level turn of its conversation that arrived last."""
    live = live_turns(space)
    groups = alias_groups(score.conversation_id for score in scores if score.conversation_id)
    last: dict[UUID | None, int] = defaultdict(int)
    if groups:
        tops = live.filter(belonging_to(groups), parent_turn_id="").values_list("conversation_id", "task_id")
        for *keys, row_id in tops.annotate(last=Max("id")):
            last |= {key: max(last[key], row_id) for key in keys}
    sought = {score.sought_turn_id for score in scores} - {""}
    turns = [
        *live.filter(turn_id__in=sought).select_related("cohort"),
        *Turn.objects.filter(id__in=set(last.values())).select_related("cohort"),
    ]
    by_id, by_row = {turn.turn_id: turn for turn in turns}, {turn.id: turn for turn in turns}
    found = {
        score.id: by_row.get(max(last[key] for key in groups[score.conversation_id]))
        if score.conversation_id
        else by_id.get(score.sought_turn_id)
        for score in scores
    }
    return {score_id: turn for score_id, turn in found.items() if turn}


def _turns_kept_by(space: Space, score: Score, judged: Turn) -> list[int]:
    if not score.conversation_id:
        return [judged.id]
    inside = live_turns(space).filter(belonging_to(with_aliases([score.conversation_id])))
    rows = sorted(inside.values_list("started_at", "id"))
    if _is_settled(score):
        rows = [row for row in rows if row[0] <= score.created_at + SETTLES_IN]
    return [row_id for _started_at, row_id in rows[-MOST_KEPT:]]


def _first_of_their_senders(thumbs_down: Sequence[Score]) -> list[Score]:
    """Only these add days to a turn that is already kept, so that no sender can keep one for ever."""
    earlier = Score.objects.filter(slot__in=[score.slot for score in thumbs_down], replaced=True, bad=True)
    repeated = set(earlier.exclude(cohort=None).values_list("slot", flat=True))
    return [score for score in thumbs_down if score.slot not in repeated]


def _renew(space: Space, row_ids: set[int]) -> None:
    for chunk in in_chunks(row_ids):
        flagged = Turn.objects.filter(id__in=chunk, kept_reason=Turn.KeptReason.FLAG)
        keep(space, flagged, Turn.KeptReason.FLAG)


def _keep(space: Space, row_ids: set[int], now: datetime) -> None:
    """Keeps and announces those that neither a flag nor a person keeps yet."""
    wanted: dict[int, Turn] = {}
    for chunk in in_chunks(row_ids):
        turns = Turn.objects.filter(id__in=chunk)
        free = turns.exclude(kept_reason__in=[Turn.KeptReason.FLAG, Turn.KeptReason.PROMOTION])
        found = free.select_related("cohort").in_bulk()
        for damaged in keep(space, turns.filter(id__in=found), Turn.KeptReason.FLAG):
            del found[damaged.id]
        wanted |= found
    until = now + timedelta(days=space.recording.kept_days)
    events = [
        flagged_event(
            turn.turn_id,
            turn.conversation_id,
            turn.cohort,
            [*turn.cohort.flags, "negative_feedback"],
            turn.started_at,
            until,
        )
        for turn in wanted.values()
    ]
    feed.publish(space, "turn.flagged", events)
