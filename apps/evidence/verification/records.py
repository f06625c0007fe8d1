"""Compares kept turns' stored records with the digests that were frozen when they were kept."""

import json
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from apps.audit.models import Receipt
from apps.core.vault import Unreadable, Vault, vault_of
from apps.evidence.formats import record_history, values_match
from apps.evidence.verification.receipts import intact
from apps.turns.frames import open_contents, open_record_json, record_digest
from apps.turns.models import IndexEntry, TurnBody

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
    bodies = TurnBody.objects.filter(turn__id__in=list(by_row), turn__space_id=space_id)
    for row_id, frame, contents in bodies.values_list("turn_id", "frame", "contents").iterator(chunk_size=20):
        entry = by_row[row_id]
        details = [
            made.detail for made in rewrites[f"turn:{entry.turn_id}"] if made.at >= entry.kept_at - CLOCK_SKEW
        ]
        history = record_history(entry.record_digest.hex(), details)
        verdicts[row_id] = _verdict(vault_of(space_id), entry.turn_id, frame, contents, history)
    return {row_id: verdict for row_id, verdict in verdicts.items() if verdict}


def _verdict(
    vault: Vault,
    turn_id: str,
    frame: bytes | memoryview,
    contents: bytes | memoryview | None,
    history: list[str],
) -> str:
    try:
        record_json, values = open_record_json(vault, turn_id, frame), open_contents(vault, turn_id, contents)
    except Unreadable:
        return "record_unreadable"
    if record_digest(record_json).hex() != history[-1]:
        return "record_mismatch"
    if not values_match(json.loads(record_json), values):
        return "values_mismatch"
    return REWRITTEN if len(history) > 1 else ""
