"""Sorts the turns that failed into problems. Intake only notes which turns those are."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice
from uuid import UUID

from django.db import transaction
from django.db.models import F

from apps.core.damage import readable
from apps.core.db import bulk
from apps.core.db.locks import lock_content
from apps.problems.counting import count_problems, delete_empty, hour_of, lock_problems, note_deletions
from apps.problems.models import Occurrence, Problem
from apps.problems.signatures import Signature, signature_of
from apps.spaces.models import Space
from apps.turns.models import Turn, UngroupedTurn
from apps.turns.records.failures import open_failures
from apps.turns.records.frames import open_frame

# On SQLite, intake waits while a batch is decrypted.
BATCH = 100
# Failures past these two limits are counted together, so that an id in a name or an error cannot fill the table.
MOST_FOR_A_TOOL = 20
MOST_FOR_A_SOURCE = 500
MOST_FOR_A_TURN = 20


def group_failures() -> None:
    """Takes a batch of each space in turn, so that a busy space does not keep the others waiting."""
    spaces = list(Space.objects.all()) if UngroupedTurn.objects.exists() else []
    while spaces := [space for space in spaces if _group_batch(space) == BATCH]:
        count_problems()
    count_problems()


def regroup(space: Space) -> None:
    """Call it after an erasure or a drop. Then no problem is left that was made of the text that they removed."""
    while _group_batch(space, alone=True) == BATCH:
        pass
    note_deletions(space)


def _group_batch(space: Space, *, alone: bool = False) -> int:
    """Returns how many turns it read. With `alone` it keeps intake waiting, and so passes over none."""
    waiting = UngroupedTurn.objects.filter(space=space).order_by("turn_id")
    if not waiting.exists():
        return 0
    with transaction.atomic():
        lock_content(space.id, shared=not alone)
        lock_problems(space)
        # A turn that is being rewritten stays in the queue. Waiting for it could deadlock with intake.
        free = Turn.objects.filter(id__in=list(waiting.values_list("turn_id", flat=True)[:BATCH]))
        ids = list(free.select_for_update(skip_locked=True).values_list("id", flat=True))
        turns = Turn.objects.filter(id__in=ids).select_related("body").prefetch_related("cohort")
        _replace_occurrences(space, ids, list(readable(turns.order_by("id"), partial(_signatures, space))))
        UngroupedTurn.objects.filter(turn_id__in=ids).delete()
    return len(ids)


def _signatures(space: Space, turn: Turn) -> list[Signature]:
    record = open_frame(space.vault, turn.turn_id, turn.body.frame).record
    return [signature_of(turn.cohort, one) for one in open_failures(space.vault, turn, record)]


def _replace_occurrences(
    space: Space, ids: Collection[int], turns: Sequence[tuple[Turn, list[Signature]]]
) -> None:
    earlier = Occurrence.objects.filter(turn_id__in=ids)
    left = set(earlier.values_list("problem_id", flat=True))
    earlier.delete()

    problems = _Problems(space, {turn.cohort.source_id for turn, _found in turns})
    rows: list[bulk.Row] = []
    for turn, found in turns:
        signatures = islice(dict.fromkeys(found), MOST_FOR_A_TURN)
        rows += [
            {
                "problem_id": key,
                "turn_id": turn.id,
                "conversation_key": turn.conversation_id,
                "started_at": turn.started_at,
                "hour": hour_of(turn.started_at),
            }
            for key in {problems.seen_in(turn, signature) for signature in signatures}
        ]
    problems.save()
    bulk.insert_new(Occurrence, rows)
    changed = left | {row["problem_id"] for row in rows}
    Problem.objects.filter(id__in=changed).update(changes=F("changes") + 1)
    delete_empty(Problem.objects.filter(id__in=left))


class _Problems:
    """The problems of some sources, while a batch adds to them."""

    def __init__(self, space: Space, source_ids: Collection[UUID]) -> None:
        self._space = space
        known = Problem.objects.filter(source_id__in=source_ids).defer("hours")
        self._known = {one.signature_key: one for one in known}
        self._by_source = Counter(one.source_id for one in known)
        self._by_subject = Counter((one.source_id, one.agent, one.kind, one.name) for one in known)
        self._new: list[Problem] = []
        self._backdated: set[Problem] = set()

    def seen_in(self, turn: Turn, signature: Signature) -> UUID:
        """Returns the id of the problem that this failure of the turn belongs to."""
        if self._is_new(signature) and self._by_subject[signature.subject] >= MOST_FOR_A_TOOL:
            signature = signature.with_any_error()
        if self._is_new(signature) and self._by_source[signature.source_id] >= MOST_FOR_A_SOURCE:
            signature = signature.with_any_subject()
        problem = self._known.get(signature.key(self._space)) or self._add(turn, signature)
        if turn.started_at < problem.first_seen_at:
            problem.first_seen_at, problem.cohort_id = turn.started_at, turn.cohort_id
            self._backdated.add(problem)
        return problem.id

    def _is_new(self, signature: Signature) -> bool:
        return signature.key(self._space) not in self._known

    def _add(self, turn: Turn, signature: Signature) -> Problem:
        problem = Problem(
            signature_key=signature.key(self._space),
            space=self._space,
            first_seen_at=turn.started_at,
            first_arrived_at=turn.arrived_at,
            last_seen_at=turn.started_at,
            cohort_id=turn.cohort_id,
            **{name: value for name, value in signature._asdict().items() if name != "error"},
        )
        self._known[problem.signature_key] = problem
        self._new.append(problem)
        self._by_source[signature.source_id] += 1
        self._by_subject[signature.subject] += 1
        return problem

    def save(self) -> None:
        Problem.objects.bulk_create(self._new)
        Problem.objects.bulk_update(self._backdated, ["first_seen_at", "cohort"])
