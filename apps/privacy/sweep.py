"""Deletes what has expired, in short transactions so that intake goes on and a hold placed meanwhile wins."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db.models import F, Q
from django.utils import timezone

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.conversations.models import ERASURE_MEMORY, ErasedKey
from apps.conversations.selectors import alias_groups
from apps.conversations.storage import delete_messages
from apps.core.chunks import in_chunks
from apps.privacy import batches
from apps.privacy.batches import candidates, locked_batch
from apps.privacy.exports.removal import delete_expired_packages
from apps.privacy.leftovers import delete_if_empty, empty_conversations
from apps.privacy.models import ObjectList, RetiredCohort, Sweep
from apps.privacy.retired_cohorts import delete_retired
from apps.privacy.summaries import summarise_rare_values
from apps.problems.counting import note_deletions
from apps.scores.models import Score
from apps.scores.selectors import expired_scores
from apps.scores.totals import delete_old_totals
from apps.search.indexing import forget_changed
from apps.spaces.documents import SHORT_TIER
from apps.spaces.models import Space
from apps.turns.storage import retention
from apps.turns.storage.keeping import keep_families
from apps.turns.storage.removal import delete_turns


def sweep_all(*, actor: Actor) -> dict[str, Counter[str]]:
    """What it deleted, by space."""
    deleted = {space.slug: sweep(space, actor=actor) for space in Space.objects.order_by("slug")}
    lists, _by_model = ObjectList.objects.filter(created_at__lte=timezone.now() - ERASURE_MEMORY).delete()
    ErasedKey.objects.filter(expires_at__lte=timezone.now()).delete()
    if lists or any(counts.total() for counts in deleted.values()):
        batches.empty_write_ahead_log()
    return deleted


def sweep(space: Space, *, actor: Actor) -> Counter[str]:
    delete_expired_packages(space, actor=actor)
    keep_families(space, within=2 * SHORT_TIER)
    expired = retention.expired_turns(space, space.recording)
    start = {
        "started_at": timezone.now(),
        "finished_at": None,
        "backlog": sum(part.count() for part in expired),
    }
    Sweep.objects.update_or_create(
        space=space, defaults=start | {"turns": 0, "messages": 0, "conversations": 0}
    )

    steps: list[tuple[str, Iterable[list[Any]], Callable[[Space, list[Any], Actor], int]]] = [
        *(
            ("turns", candidates(part, age), _delete_turns)
            for part, age in zip(expired, retention.AGES, strict=True)
        ),
        ("messages", candidates(retention.expired_messages(space), "arrived_at"), _delete_messages),
        ("conversations", _empty_conversations(space), _delete_conversations),
    ]
    deleted: Counter[str] = Counter()
    _sweep_scores(space, actor)
    for name, found, delete in steps:
        for ids in found:
            with locked_batch(space.id):
                # Read again each time: a retention that was just made longer must count.
                if count := delete(Space.objects.get(id=space.id), ids, actor):
                    Sweep.objects.filter(space=space).update(**{name: F(name) + count})
            deleted[name] += count

    if deleted["turns"]:
        note_deletions(space)
    forget_changed(space)
    _end_lapsed_facts(space)
    if RetiredCohort.objects.filter(cohort__space=space).exists():
        with locked_batch(space.id):
            delete_retired(space)
    summarise_rare_values(space)
    Sweep.objects.filter(space=space).update(finished_at=timezone.now())
    return deleted


def _delete_turns(space: Space, ids: list[int], actor: Actor) -> int:
    expired = list(retention.expired_among(space, ids).values_list("id", flat=True))
    return delete_turns(space, expired, cause="retention", actor=actor)


def _delete_messages(space: Space, ids: list[UUID], actor: Actor) -> int:
    deleted = delete_messages(
        space, retention.expired_messages_among(space, ids), cause="retention", actor=actor
    )
    return _receipted(space, "messages", deleted, actor)


def _sweep_scores(space: Space, actor: Actor) -> None:
    if not space.grades.exists():
        return
    for ids in in_chunks(list(expired_scores(space).values_list("id", flat=True)), batches.BATCH):
        with locked_batch(space.id):
            _count, by_model = expired_scores(Space.objects.get(id=space.id)).filter(id__in=ids).delete()
            _receipted(space, "scores", by_model.get(Score._meta.label, 0), actor)
    with locked_batch(space.id):
        delete_old_totals(space)


def _delete_conversations(space: Space, keys: list[UUID], actor: Actor) -> int:
    """One that has a score stays, because a score may come before the conversation that it judges."""
    groups = alias_groups(keys)
    scored = set(Score.objects.filter(conversation_id__in=groups).values_list("conversation_id", flat=True))
    keys = [key for key in keys if scored.isdisjoint(groups[key])]
    return _receipted(
        space, "conversations", delete_if_empty(space, keys, actor=actor)["conversations"], actor
    )


def _receipted(space: Space, name: str, count: int, actor: Actor) -> int:
    """Turns need none of these: deleting them leaves its own receipt."""
    if count:
        write_receipt(space.id, "retention.swept", actor=actor, target=name, detail={"deleted": count})
    return count


def _empty_conversations(space: Space) -> Iterator[list[UUID]]:
    """A generator, so that it looks only once the turns and messages have gone."""
    ids = list(empty_conversations(space.conversations.all()).values_list("id", flat=True))
    yield from in_chunks(ids, batches.BATCH)


def _end_lapsed_facts(space: Space) -> None:
    now = timezone.now()
    lapsed = now - timedelta(days=space.recording.kept_days)
    space.conversations.filter(keeps_later_turns=True, promoted_at__lte=lapsed).update(
        keeps_later_turns=False
    )
    # Recall needs a mark for as long as an erased event that a hold keeps is recent enough to be recalled.
    forgotten = now - max(ERASURE_MEMORY, space.policy.events_stay)
    space.handle_marks.filter(Q(erased_at=None) | Q(erased_at__lte=forgotten), held=False).delete()
