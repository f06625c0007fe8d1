"""The rules of the signed formats. The offline verifier imports this, so it must not import Django."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

SEAL_TYPE = "niadra-console/seal"
CASE_TYPE = "niadra-console/case"
CASE_VERSION = 1

# A case file is a ZIP archive whose comment is this label and then the signature, in hex.
CASE_LABEL = f"{CASE_TYPE}/{CASE_VERSION} ".encode()
SIGNATURE_LENGTH = 128

# An access review is exported and signed in the same way, under a label of its own.
REVIEW_TYPE = "niadra-console/access-review"
REVIEW_VERSION = 1
REVIEW_LABEL = f"{REVIEW_TYPE}/{REVIEW_VERSION} ".encode()


def is_signed(message: bytes, signature: str, public_key: str) -> bool:
    # `fromhex` would also take capital letters, and so let a changed byte pass.
    if not re.fullmatch(r"[0-9a-f]{128}", signature):
        return False
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key)).verify(
            bytes.fromhex(signature), message
        )
    except InvalidSignature:
        return False
    return True


def case_message(before_signature: bytes | memoryview, label: bytes = CASE_LABEL) -> bytes:
    """What the signature of a case file or an access review signs."""
    return label + hashlib.sha256(before_signature).hexdigest().encode()


def seal_facts(seal: Mapping[str, str], chain_id: str, day: str, public_key: str) -> dict[str, Any] | None:
    """Returns the statement, if this key signed it as the seal of this chain and day."""
    statement = seal["statement"].encode()
    if hashlib.sha256(statement).hexdigest() != seal["hash"]:
        return None
    if not is_signed(statement, seal["signature"], public_key):
        return None
    facts = json.loads(statement)
    named = (facts.get("type"), facts.get("chain_id"), facts.get("day"))
    return facts if named == (SEAL_TYPE, chain_id, day) else None


def record_history(first_digest: str, rewrites: Iterable[Mapping[str, str]]) -> list[str]:
    """Each digest that a record has lawfully had, from the details of its rewrites' receipts, in order."""
    history = [first_digest]
    for rewrite in rewrites:
        if rewrite["before"] == history[-1]:
            history.append(rewrite["after"])
    return history


def values_match(record: Mapping[str, Any], digests: Mapping[str, str]) -> bool:
    """Whether the values, given as digests by blob key, are the record's, and none that it had is gone."""
    blobs = record["blobs"]
    whole = (record["content_mode"], record["completeness"]) == ("stored", "complete")
    if (whole and blobs.keys() - digests.keys()) or len(digests) < record.get("value_count", 0):
        return False
    return all(key in blobs and digest == blobs[key]["sha256"] for key, digest in digests.items())
