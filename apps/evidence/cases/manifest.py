"""Writes `case.json`, and each turn's two files."""

import json
from collections import defaultdict
from datetime import date
from typing import Any

import msgspec

from apps.audit.models import Receipt
from apps.audit.selectors import as_checkable
from apps.conversations import storage
from apps.conversations.models import Message, MessageEntry
from apps.core.days import day_of, hashed_time
from apps.evidence.cases.gathering import Material
from apps.evidence.cases.proofs import Proof, content_proofs, receipt_proofs
from apps.evidence.formats import CASE_TYPE, CASE_VERSION
from apps.evidence.parts import MESSAGES, TURNS, Part
from apps.evidence.selectors import as_exported, seals_of
from apps.privacy.models import LegalHold
from apps.spaces.models import DocumentVersion, Space
from apps.turns.models import IndexEntry
from apps.turns.queries.reading import OpenTurn
from apps.turns.records.frames import open_record_json
from apps.turns.storage import index

Json = dict[str, Any]


def describe_case(space: Space, material: Material, receipts: list[Receipt], export: Receipt) -> Json:
    seqs_by_day: dict[date, set[int]] = defaultdict(set)
    for receipt in receipts:
        seqs_by_day[day_of(receipt.at)].add(receipt.seq)
    days = {entry.day for entries in material.entries.values() for entry in entries.values()}
    seals = list(seals_of(space.id).filter(day__in=[*days, *seqs_by_day]).order_by("day"))

    sealed_days = {seal.day for seal in seals}
    of_turns = _proofs(space, TURNS, material, sealed_days)
    of_messages = _proofs(space, MESSAGES, material, sealed_days)
    of_receipts: dict[int, Proof] = {}
    for day in sealed_days.intersection(seqs_by_day):
        of_receipts |= receipt_proofs(space.id, day, seqs_by_day[day])

    return {
        "type": CASE_TYPE,
        "version": CASE_VERSION,
        "chain_id": str(space.id),
        "space": space.slug,
        "conversation_key": str(export.conversation_key),
        "exported_at": hashed_time(export.at),
        "exported_by": export.actor_label,
        "turns": [
            _turn(number, opened, material.entries[TURNS].get(opened.turn.id), of_turns)
            for number, opened in enumerate(material.turns, start=1)
        ],
        "messages": [
            _message(space, message, material.entries[MESSAGES].get(message.id), of_messages)
            for message, _item in material.messages
        ],
        "configuration": [_document(version) for version in material.versions],
        "holds": [_hold(hold) for hold in material.holds],
        "receipts": [entry | {"proof": of_receipts.get(entry["seq"])} for entry in as_checkable(receipts)],
        **as_exported(space.id, seals),
        "damaged": [msgspec.to_builtins(found) | {"place": found.place} for found in material.damaged],
    }


def _proofs(space: Space, part: Part, material: Material, sealed_days: set[date]) -> dict[bytes, Proof]:
    """Returns them by index digest."""
    digests_by_day: dict[date, set[bytes]] = defaultdict(set)
    for entry in material.entries[part].values():
        digests_by_day[entry.day].add(bytes(entry.digest))
    proofs: dict[bytes, Proof] = {}
    for day in sealed_days.intersection(digests_by_day):
        proofs |= content_proofs(space.id, day, part, digests_by_day[day])
    return proofs


def _message(space: Space, message: Message, entry: MessageEntry | None, proofs: dict[bytes, Proof]) -> Json:
    record = storage.record_json(space, message).decode()
    return {
        "source_id": str(message.source_id),
        "arrived_at": hashed_time(message.arrived_at),
        "item": json.loads(record)["item"],
        "day": entry and entry.day.isoformat(),
        "index": entry and storage.hashed_fields(message),
        "record": entry and record,
        "proof": entry and proofs.get(bytes(entry.digest)),
    }


def turn_files(space: Space, material: Material, case: Json) -> dict[str, bytes]:
    files = {}
    for opened, entry in zip(material.turns, case["turns"], strict=True):
        turn = opened.turn
        # The stored bytes are what was sealed, but they hold the digests of withheld arguments.
        files[entry["record"]] = (
            msgspec.json.encode(opened.frame.record)
            if opened.withheld
            else open_record_json(space.vault, turn.turn_id, turn.body.frame)
        )
        files[entry["values"]] = msgspec.json.encode(opened.contents)
    return files


def _turn(number: int, opened: OpenTurn, entry: IndexEntry | None, proofs: dict[bytes, Proof]) -> Json:
    proof = proofs.get(bytes(entry.digest)) if entry else None
    if proof and opened.withheld:
        # The record file is not the stored one, so there is nothing to prove against this digest.
        proof = proof | {"record_digest": None, "record_path": None}
    return {
        "turn_id": opened.turn.turn_id,
        # The files are numbered, because two turn ids may differ only in case, which many file systems ignore.
        "record": f"turns/{number:05}.record.json",
        "values": f"turns/{number:05}.values.json",
        "arrived_at": hashed_time(opened.turn.arrived_at),
        "masked": opened.frame.masked,
        "withheld": sorted(opened.withheld),
        "index": index.row_of(entry) if entry else None,
        "proof": proof,
    }


def _document(version: DocumentVersion) -> Json:
    """Version 0 is the defaults, which nobody approved."""
    return {
        "type": version.type,
        "version": version.version,
        "in_force_from": hashed_time(version.created_at) if version.version else None,
        "diff_id": str(version.diff_id) if version.version else None,
        "document": version.body,
    }


def _hold(hold: LegalHold) -> Json:
    return {
        "hold_id": str(hold.id),
        "target_kind": hold.target_kind,
        "reason": hold.reason,
        "placed_at": hashed_time(hold.created_at),
        "placed_by": hold.created_by,
        "released_at": hold.released_at and hashed_time(hold.released_at),
        "released_by": hold.released_by or None,
    }
