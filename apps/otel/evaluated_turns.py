"""Finds the turn that holds the span, or the model's response, which an evaluation judges."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from apps.core.chunks import in_chunks
from apps.core.damage import readable
from apps.core.db import bulk
from apps.otel.models import EvaluatedSpan
from apps.otel.parts import Part, read_parts, task_of
from apps.otel.trails import turn_ids_of_trace
from apps.scores.joining import join, next_check
from apps.scores.models import Score
from apps.scores.totals import Tally
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.records.frames import open_frame
from apps.turns.storage.keeping import lock_keeping
from apps.turns.storage.retention import live_turns

# No index leads from a response to its turn, since that would slow down intake. So up to this many turns are
# opened, newest first, starting at the time of the evaluation.
MOST_SEARCHED = 20_000
_CLOCKS_DIFFER_BY = timedelta(minutes=5)
_MOST_A_RUN = 2000
# By space, the responses of the turns that the last search went through, so that the next need not open them. A
# turn is named by its id and its number of model calls, which grows when a late span brings another response.
_responses: dict[UUID, dict[tuple[str, int], tuple[str, ...]]] = {}


def find_evaluated_turns() -> None:
    due = EvaluatedSpan.objects.filter(check_at__lte=timezone.now()).select_related("score__grade")
    by_space = defaultdict(list)
    for evaluated in due.order_by("check_at")[:_MOST_A_RUN]:
        by_space[evaluated.score.space_id].append(evaluated)
    for space in Space.objects.filter(id__in=by_space):
        found = _find(space, by_space[space.id])
        for chunk in in_chunks(list(found), 200):
            _save(space, {evaluated: found[evaluated] for evaluated in chunk})


def _find(space: Space, due: Sequence[EvaluatedSpan]) -> dict[EvaluatedSpan, str | None]:
    """The response counts first, because an evaluator may send its result from a span of its own."""
    by_span: dict[EvaluatedSpan, str | None] = {}
    by_response: dict[str, str] = {}
    traces: dict[str, dict[Turn, list[Part]]] = {}
    for one in due:
        if one.trace_id and one.trace_id not in traces:
            traces[one.trace_id] = _turns_of_trace(space, one)
        turns = traces.get(one.trace_id, {})
        by_span[one] = _holder_of_span(one, turns)
        by_response |= {
            part.response: turn.turn_id for turn in turns for part in turns[turn] if part.response
        }
    # One that has found its turn before is not worth a second search.
    if lost := [
        one for one in due if one.response and one.response not in by_response and one.score.is_waiting
    ]:
        by_response |= _search(space, lost)
    return {
        one: by_response.get(one.response) or (one.response and one.score.sought_turn_id) or by_span[one]
        for one in due
    }


def _turns_of_trace(space: Space, evaluated: EvaluatedSpan) -> dict[Turn, list[Part]]:
    """Their ids start with the trace's, unless spans named them. The trail knows those for a few hours."""
    first = task_of(evaluated.trace_id)
    led_to = turn_ids_of_trace(space, evaluated.score.grade.source_id, evaluated.trace_id)
    ids = [
        *space.turns.filter(turn_id__range=(first, f"{first}.")).values_list("turn_id", flat=True),
        *led_to,
    ]
    return dict(_with_parts(space, live_turns(space).filter(turn_id__in=ids)))


def _holder_of_span(evaluated: EvaluatedSpan, turns: dict[Turn, list[Part]]) -> str | None:
    key = evaluated.trace_id, evaluated.span_id
    holders = [turn for turn, parts in turns.items() if any(part.key == key for part in parts)]
    # The span may be missing, as those of a turn that the SDK sent are. A trace of one turn leaves no doubt.
    holders = holders or [turn for turn in turns if not turn.parent_turn_id]
    return holders[0].turn_id if len(holders) == 1 else None


def _search(space: Space, lost: Collection[EvaluatedSpan]) -> dict[str, str]:
    wanted, found = {one.response for one in lost}, dict[str, str]()
    until = max(one.score.created_at for one in lost) + _CLOCKS_DIFFER_BY
    from_spans = list(space.cohorts.exclude(fidelity="gold").values_list("id", flat=True))
    turns = live_turns(space).filter(cohort_id__in=from_spans, started_at__lte=until, model_calls__gt=0)
    newest = list(turns.order_by("-started_at", "-id").values_list("turn_id", "model_calls")[:MOST_SEARCHED])
    earlier = _responses.get(space.id, {})
    known = _responses[space.id] = {version: earlier[version] for version in newest if version in earlier}
    for chunk in in_chunks(newest, 200):
        unopened = space.turns.filter(turn_id__in=[version[0] for version in chunk if version not in known])
        for turn, parts in _with_parts(space, unopened):
            known[turn.turn_id, turn.model_calls] = tuple(part.response for part in parts if part.response)
        found |= {key: version[0] for version in chunk for key in known.get(version, ()) if key in wanted}
        if len(found) == len(wanted):
            break
    return found


def _with_parts(space: Space, turns: QuerySet[Turn]) -> Iterator[tuple[Turn, list[Part]]]:
    def parts_of(turn: Turn) -> list[Part]:
        spans = open_frame(space.vault, turn.turn_id, turn.body.frame).spans
        return read_parts(turn.turn_id, spans) if spans else []

    for ids in in_chunks(list(turns.values_list("id", flat=True)), 200):
        rows = Turn.objects.filter(id__in=ids).select_related("body").defer("body__contents")
        yield from readable(rows, parts_of)


@transaction.atomic
def _save(space: Space, found: dict[EvaluatedSpan, str | None]) -> None:
    lock_keeping(space)
    now = timezone.now()
    moved = {
        one.score_id: turn_id
        for one, turn_id in found.items()
        if turn_id not in (None, one.score.sought_turn_id)
    }
    bulk.set_each(Score, "sought_turn_id", moved)
    join(space, list(Score.objects.filter(id__in=moved).select_related("grade")), Tally())
    checks = {one.pk: next_check(one.score.created_at, now, found=bool(found[one])) for one in found}
    bulk.set_each(EvaluatedSpan, "check_at", {key: moment for key, moment in checks.items() if moment})
    EvaluatedSpan.objects.filter(pk__in=[key for key, moment in checks.items() if not moment]).delete()
