"""Carries erasures out. Each batch commits with its counts, so a job that is killed resumes where it stopped."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import partial
from typing import TypeVar
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone

from apps.audit.actors import system
from apps.conversations import erased_keys
from apps.conversations.customers import all_keys_of, links_of
from apps.conversations.items import StoredItem
from apps.conversations.models import ERASURE_MEMORY, Message
from apps.conversations.receipt_links import link_request
from apps.conversations.selectors import held_keys, is_held, open_message
from apps.conversations.storage import delete_messages
from apps.core.chunks import in_chunks
from apps.core.damage import readable
from apps.otel.erased_history import remember_last_questions
from apps.otel.threads import line_key
from apps.privacy import batches, recalled_copies
from apps.privacy.batches import locked_batch
from apps.privacy.erasure import copies, mentions, objects, receipts, scenarios
from apps.privacy.erasure.cohorts import erase_from_cohorts
from apps.privacy.erasure.columns import erase_from_columns
from apps.privacy.erasure.requests import take_late_links
from apps.privacy.exports.removal import delete_packages_with
from apps.privacy.leftovers import delete_if_empty
from apps.privacy.models import Erasure
from apps.privacy.selectors import holds_keeping
from apps.problems.grouping import regroup
from apps.search.indexing import forget_changed
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.storage.removal import delete_turns

Row = TypeVar("Row", Turn, Message)

ACTOR = system("erasure")
# Smaller than a sweep's: these batches decrypt.
BATCH = 250
MENTIONS_BATCH = 50


def run_erasures() -> None:
    """All the way. The server's jobs run the two steps apart, so that no deletion waits for a long search."""
    mentions.find_mentions()
    erase_what_is_due()


def erase_what_is_due() -> None:
    take_late_links()
    batches.work_through(Erasure.objects.all(), _run)


def _run(erasure: Erasure) -> None:
    Erasure.objects.filter(id=erasure.id, status=Erasure.Status.PENDING).update(status=Erasure.Status.RUNNING)
    finished = False
    while not finished:
        for ids in _in_batches(_erasable(erasure, Turn.objects.all())):
            _erase_turns(erasure, ids)
        # Conversation by conversation: each batch reads what is left of those that it touched.
        for ids in _in_batches(_erasable(erasure, Message.objects.all()).order_by("conversation_id")):
            _erase_messages(erasure, ids)
        for ids in _in_batches(erasure.reach.filter(cleared=False)):
            _clear(erasure, ids)
        erasure.refresh_from_db(fields=["sought", "awaits_search"])
        for ids in _in_batches(erasure.mentions.all(), MENTIONS_BATCH):
            with locked_batch(erasure.space_id):
                _add(erasure, Counter(mentions=mentions.erase_mentions(erasure, ids, actor=ACTOR)))
        held_copies = _erase_recalled_copies(erasure)
        regroup(erasure.space)
        forget_changed(erasure.space)
        held_elsewhere = _erase_elsewhere(erasure)
        finished = _finish(erasure, None if held_elsewhere is None else held_elsewhere + held_copies)
    batches.empty_write_ahead_log()


def _in_batches(rows: QuerySet, size: int = 0) -> Iterable[list]:
    return in_chunks(list(rows.values_list("id", flat=True)), size or BATCH)


def _covered(erasure: Erasure, rows: QuerySet[Row]) -> QuerySet[Row]:
    """What was there at the request, and what came later with an earlier date."""
    dated = "started_at" if rows.model is Turn else "occurred_at"
    reach = erasure.reach.values("key")
    by_conversation = rows.filter(conversation_id__in=reach).values("id")
    by_task = rows.filter(task_id__in=reach.filter(shared=False)).values("id")
    return rows.filter(
        # For an OR of two subqueries, PostgreSQL reads the whole table.
        Q(id__in=by_conversation.union(by_task, all=True)),
        Q(arrived_at__lte=erasure.requested_at) | Q((f"{dated}__lte", erasure.requested_at)),
    )


def _erasable(erasure: Erasure, rows: QuerySet[Row]) -> QuerySet[Row]:
    return _covered(erasure, rows).exclude(is_held(erasure.space))


def _erase_turns(erasure: Erasure, ids: list[int]) -> None:
    space = erasure.space
    found = copies.find_turn_copies(space, Turn.objects.filter(id__in=ids))
    with locked_batch(space.id):
        free = Turn.objects.filter(id__in=ids).exclude(is_held(space))
        turns = list(free.only("turn_id", "conversation_id", "task_id"))
        objects.save(erasure, objects.of_turns(space, free))
        _remember_turns(space, free)
        # Scores that have been joined to these turns go with them. These are the ones that were still waiting.
        space.scores.filter(sought_turn_id__in=[turn.turn_id for turn in turns], turn=None).delete()
        scenarios.forget_turns([turn.id for turn in turns])
        counts = copies.delete_turn_copies(space, found, {turn.turn_id for turn in turns}, actor=ACTOR)
        counts["turns"] = delete_turns(
            space, [turn.id for turn in turns], cause="erasure", target=f"erasure:{erasure.id}", actor=ACTOR
        )
        _add(erasure, counts + _delete_emptied(erasure, turns))


def _erase_messages(erasure: Erasure, ids: list[UUID]) -> None:
    space = erasure.space
    with locked_batch(space.id):
        messages = list(Message.objects.filter(id__in=ids).exclude(is_held(space)))
        items = list(readable(messages, open_message))
        objects.save(erasure, objects.of_items(item for _message, item in items))
        _remember_messages(erasure, messages, items)
        rows = Message.objects.filter(id__in=[message.id for message in messages])
        deleted = delete_messages(space, rows, cause="erasure", target=f"erasure:{erasure.id}", actor=ACTOR)
        handles = copies.delete_handles_named(space, items, except_in=_whole(erasure, _keys_of(messages)))
        _add(erasure, Counter(messages=deleted, handles=handles) + _delete_emptied(erasure, messages))


def _remember_turns(space: Space, turns: QuerySet[Turn]) -> None:
    """A turn that was made from spans is left out, because the next exchange of its trace may take its id."""
    sent_whole = turns.filter(cohort__fidelity="gold").values_list("turn_id", "conversation_id")
    keys = {erased_keys.turn_key(space, turn_id): conversation for turn_id, conversation in sent_whole}
    erased_keys.remember(keys, timezone.now() + ERASURE_MEMORY)


def _remember_messages(
    erasure: Erasure, messages: list[Message], items: list[tuple[Message, StoredItem]]
) -> None:
    """Remembers the ids of erased messages, so that they are refused if they are sent again.

    A message from a span is left to `remember_last_questions`. Its id is made from its words, and the customer
    may say those words again.
    """
    from_spans = {message.id for message, item in items if line_key(item)}
    keys = {message.id: message.conversation_id for message in messages if message.id not in from_spans}
    erased_keys.remember(keys, timezone.now() + ERASURE_MEMORY)
    remember_last_questions(erasure.space, items, erasure.target_key)


def _delete_emptied(erasure: Erasure, deleted: Collection[Turn | Message]) -> Counter[str]:
    """Counts the conversations that lost their last row. Those outside its reach go at once, with their tasks."""
    keys = _keys_of(deleted)
    emptied = keys - _keys_in(keys, Turn.objects.all(), Message.objects.all())
    counts = delete_if_empty(erasure.space, emptied, actor=ACTOR)
    counts["conversations"] = len(emptied & {row.conversation_id for row in deleted})
    return counts


def _clear(erasure: Erasure, reach_ids: list[int]) -> None:
    space = erasure.space
    with locked_batch(space.id):
        reach = erasure.reach.filter(id__in=reach_ids, cleared=False).exclude(key__in=held_keys(space))
        shared = dict(reach.values_list("key", "shared"))
        # A hold on a task can keep turns of a conversation that is not itself held.
        keys = shared.keys() - _keys_in(
            shared, _covered(erasure, Turn.objects.all()), _covered(erasure, Message.objects.all())
        )
        whole = {key for key in keys if not shared[key]}
        went_on = _keys_in(whole, Turn.objects.all(), Message.objects.all())
        counts = copies.clear_conversations(space, went_on, erasure.requested_at, actor=ACTOR)
        counts += copies.clear_conversations(space, whole - went_on, timezone.now(), actor=ACTOR)
        own_links = links_of([erasure.target_key]).filter(conversation_id__in=keys - whole)
        counts["handles"] += copies.delete_handles(
            space, keys - whole, only=set(own_links.values_list("conversation_id", "handle_key"))
        )
        erasure.reach.filter(key__in=keys).update(cleared=True)
        _add(erasure, counts)


def _erase_recalled_copies(erasure: Erasure) -> int:
    """They count as mentions. Returns how many of them a hold keeps."""
    space, kept = erasure.space, 0
    reach = list(erasure.reach.values_list("key", flat=True))
    for key, marks in recalled_copies.traces_of_deleted(
        space, [*reach, *all_keys_of([erasure.target_key])]
    ).items():
        with locked_batch(space.id):
            changed, held = recalled_copies.remove_copies(space, key, marks, cause="erasure", actor=ACTOR)
            if changed:
                link_request(space.id, "privacy.forget", [key], request_id=erasure.id)
            _add(erasure, Counter(mentions=changed))
        kept += held
    return kept


def _erase_elsewhere(erasure: Erasure) -> int | None:
    """Takes the handle out of the other tables, and returns how many mentions a hold keeps there.

    Returns None while the search of turns and messages is still to come.
    """
    if erasure.awaits_search:
        return None
    if not erasure.sought:
        return 0
    spelling = mentions.sought_by(erasure)
    erase_from_cohorts(erasure.space, spelling)
    return erase_from_columns(erasure.space, spelling, partial(_add, erasure), actor=ACTOR)


def _finish(erasure: Erasure, held_elsewhere: int | None) -> bool:
    """False when a release, a late link or the search has brought more to delete."""
    space, due_at = erasure.space, erasure.due_at
    with locked_batch(space.id):
        erasure.refresh_from_db()
        if erasure.due_at != due_at:
            return erasure.due_at is None
        turns, messages = _covered(erasure, Turn.objects.all()), _covered(erasure, Message.objects.all())
        held = is_held(space)
        if turns.exclude(held).exists() or messages.exclude(held).exists():
            return False
        if erasure.awaits_search:
            # The search makes it due again.
            Erasure.objects.filter(id=erasure.id).update(status=Erasure.Status.RUNNING, due_at=None)
            return True
        if held_elsewhere is None:
            return False
        held_mentions = erasure.mentions.count() + held_elsewhere
        if not held_mentions:
            erasure.sought = ""
        holds = holds_keeping(erasure)
        if not any(hold.target_key == erasure.target_key for hold in holds):
            _add(erasure, copies.clear_target(erasure, actor=ACTOR))
        retained = Counter(
            turns=turns.count(), messages=messages.count(), mentions=held_mentions, legal_holds=len(holds)
        )
        # A package may have been made since the request, of what was still there.
        reached = erasure.reach.filter(shared=False).values_list("key", flat=True)
        delete_packages_with(space, [erasure.target_key, *reached], "erasure")
        receipts.complete(erasure, dict(+retained), actor=ACTOR)
    return True


def _add(erasure: Erasure, counts: Counter[str]) -> None:
    """Needs the space's exclusive content lock: another worker may be on the same erasure."""
    if counts.total():
        erasure.refresh_from_db(fields=["erased"])
        erasure.erased, erasure.status = dict(Counter(erasure.erased) + counts), Erasure.Status.RUNNING
        erasure.save(update_fields=["erased", "status"])


def _keys_of(rows: Iterable[Turn | Message]) -> set[UUID]:
    return {key for row in rows for key in (row.conversation_id, row.task_id) if key}


def _keys_in(keys: Collection[UUID], *tables: QuerySet) -> set[UUID]:
    """Those of these conversations and tasks that have a row in one of the tables."""
    return {
        key
        for rows in tables
        for column in ("conversation_id", "task_id")
        for key in rows.filter(Q((f"{column}__in", list(keys)))).values_list(column, flat=True).distinct()
    }


def _whole(erasure: Erasure, keys: Collection[UUID]) -> set[UUID]:
    return set(erasure.reach.filter(key__in=keys, shared=False).values_list("key", flat=True))
