"""Inclusion proofs, with one pass over each day's leaves however many are wanted."""

from collections.abc import Collection
from datetime import date
from typing import Any
from uuid import UUID

from apps.audit.models import receipt_leaf
from apps.audit.selectors import receipts_on
from apps.core.crypto.merkle import Prover
from apps.evidence.parts import Part
from apps.evidence.selectors import sealed_leaves

Proof = dict[str, Any]


def content_proofs(
    chain_id: UUID, day: date, part: Part, index_digests: Collection[bytes]
) -> dict[bytes, Proof]:
    index_tree, record_tree, found = Prover(), Prover(), {}
    for position, (index_digest, record_digest) in enumerate(sealed_leaves(chain_id, day, part.name)):
        if chosen := index_digest in index_digests:
            found[position] = index_digest, record_digest
        index_tree.add(index_digest, chosen=chosen)
        record_tree.add(record_digest, chosen=chosen)
    paths, record_paths = index_tree.finish(), record_tree.finish()
    return {
        index_digest: {
            "position": position,
            "path": _in_hex(paths[position]),
            "record_digest": record_digest.hex(),
            "record_path": _in_hex(record_paths[position]),
        }
        for position, (index_digest, record_digest) in found.items()
    }


def receipt_proofs(chain_id: UUID, day: date, seqs: Collection[int]) -> dict[int, Proof]:
    tree, positions = Prover(), {}
    for seq, hashed in receipts_on(chain_id, day).order_by("seq").values_list("seq", "hash").iterator():
        if chosen := seq in seqs:
            positions[seq] = tree.count
        tree.add(receipt_leaf(hashed), chosen=chosen)
    paths = tree.finish()
    return {
        seq: {"position": position, "path": _in_hex(paths[position])} for seq, position in positions.items()
    }


def _in_hex(path: list[bytes]) -> list[str]:
    return [node.hex() for node in path]
