"""Compares kept turns' stored records with the digests that were frozen when they were kept."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from apps.audit.models import Receipt
from apps.conversations.selectors import anchor_of
from apps.core.crypto.vault import Unreadable
from apps.evidence.formats import record_history, values_match
from apps.evidence.verification.receipts import intact
from apps.spaces.models import Space
from apps.turns.models import IndexEntry, Turn
from apps.turns.records.frames import open_contents, open_record_json, record_digest

REWRITTEN = "rewritten"
# An older rewrite was of an earlier turn that had the same id.
CLOCK_SKEW = timedelta(minutes=5)


def judge_records(entries: Sequence[IndexEntry]) -> dict[int, str]:
    """By row id, the reason for each break, or `REWRITTEN`. An untouched record is absent."""
    verdicts = _judge(entries)
    suspects = [row_id for row_id, verdict in verdicts.items() if verdict != REWRITTEN]
    if not suspects:
        return verdicts
    # A sweep or a rewrite may have committed between two reads, so a break must show twice.
    again = _judge(list(IndexEntry.objects.filter(row_id__in=suspects)))
    return {row_id: verdict for row_id, verdict in verdicts.items() if verdict == REWRITTEN} | again


def _judge(entries: Sequence[IndexEntry]) -> dict[int, str]:
    if not entries:
        return {}
    space_id = entries[0].space_id
    by_row = {entry.row_id: entry for entry in entries}
    rewrites = defaultdict(list)
    # Filtered by target alone, so that the database picks that index.
    about = Receipt.objects.filter(
        chain_id=space_id, target__in=[f"turn:{entry.turn_id}" for entry in entries]
    )
    seqs = [seq for seq, action in about.values_list("seq", "action") if action == "turn.rewritten"]
    for receipt in intact(Receipt.objects.filter(chain_id=space_id, seq__in=seqs)):
        rewrites[receipt.target].append(receipt)

    verdicts = dict.fromkeys(by_row, "record_missing")
    if not (space := Space.objects.filter(id=space_id).first()):
        return verdicts
    turns = Turn.objects.filter(id__in=list(by_row), space=space, body__isnull=False).select_related("body")
    for turn in turns.iterator(chunk_size=20):
        entry = by_row[turn.id]
        details = [
            made.detail for made in rewrites[f"turn:{entry.turn_id}"] if made.at >= entry.kept_at - CLOCK_SKEW
        ]
        verdicts[turn.id] = _verdict(space, entry, turn, record_history(entry.record_digest.hex(), details))
    return {row_id: verdict for row_id, verdict in verdicts.items() if verdict}


def _verdict(space: Space, entry: IndexEntry, turn: Turn, history: list[str]) -> str:
    try:
        record_json = open_record_json(space.vault, entry.turn_id, turn.body.frame)
        values = open_contents(space.vault, entry.turn_id, turn.body.contents)
    except Unreadable:
        return "record_unreadable"
    if record_digest(record_json).hex() != history[-1]:
        return "record_mismatch"
    record = json.loads(record_json)
    if not values_match(record, values):
        return "values_mismatch"
    anchor = anchor_of(space, record.get("conversation_id"), record.get("task_id"))
    assert anchor
    in_place = (turn.turn_id, turn.kept_at, turn.conversation_id) == (
        entry.turn_id,
        entry.kept_at,
        anchor.key,
    )
    # A rewrite that would take a turn out of a hold's reach lawfully leaves another key as its task.
    if not in_place or (anchor.task_key and not turn.task_id):
        return "turn_row_altered"
    return REWRITTEN if len(history) > 1 else ""
