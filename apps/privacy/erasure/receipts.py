"""The signed receipt with which an erasure ends. `docs/privacy.md` gives its format."""

import hashlib
import json
from typing import Any

from django.utils import timezone

from apps.audit.actors import Actor
from apps.core import stash
from apps.core.crypto import signing
from apps.core.crypto.canonical import canonical
from apps.core.days import hashed_time
from apps.privacy.erasure import objects
from apps.privacy.erasure.requests import write_request_receipt
from apps.privacy.models import Erasure
from apps.webhooks import feed

FORMAT = "niadra-console.erasure-receipt.v1"
COUNTED = ("turns", "messages", "conversations", "handles", "mentions", "notes", "notifications")


def erased_counts(erasure: Erasure) -> dict[str, int]:
    return {name: erasure.erased.get(name, 0) for name in COUNTED}


def complete(erasure: Erasure, retained: dict[str, int], *, actor: Actor) -> None:
    """An erasure that was reopened gets a new receipt only if its counts have changed."""
    last = erasure.receipt["statement"] if erasure.receipt else None
    changed = not last or (last["erased"], last["retained"]) != (erased_counts(erasure), retained)
    erasure.status, erasure.due_at, erasure.retained = Erasure.Status.COMPLETED, None, retained
    if changed:
        erasure.completed_at = timezone.now()
        if not last:
            # Batches counted an object once each, and several may have pointed to it.
            erasure.object_count = len(objects.listed(erasure))
        statement = _statement(erasure, revision=last["revision"] + 1 if last else 1)
        signature = signing.sign(canonical(statement))
        erasure.receipt = {"statement": statement, "signature": signature, "public_key": signing.public_key()}
        _announce(erasure, statement, signature, actor)
        stash.delete_of_space(erasure.space_id)
    erasure.save()


def _statement(erasure: Erasure, revision: int) -> dict[str, Any]:
    assert erasure.completed_at
    facts = {
        "request_id": str(erasure.id),
        "target_kind": erasure.target_kind,
        "target_id": str(erasure.target_key),
        "requested_at": hashed_time(erasure.requested_at),
        "completed_at": hashed_time(erasure.completed_at),
    }
    erased = erased_counts(erasure)
    # The protocol's hash, which leaves `retained` out. The signature covers everything.
    hashed = json.dumps(facts | {"tables": erased, "export_runs": []}, sort_keys=True, separators=(",", ":"))
    return facts | {
        "format": FORMAT,
        "revision": revision,
        "space_id": str(erasure.space_id),
        "erased": erased,
        "retained": erasure.retained,
        "objects_to_delete": erasure.object_count,
        "receipt_hash": hashlib.sha256(hashed.encode()).hexdigest(),
    }


def _announce(erasure: Erasure, statement: dict[str, Any], signature: str, actor: Actor) -> None:
    counts = statement["erased"] | {f"retained_{name}": count for name, count in erasure.retained.items()}
    write_request_receipt(
        erasure,
        "erasure.completed",
        actor,
        receipt_hash=statement["receipt_hash"],
        signature=signature,
        **counts,
    )
    told = ("request_id", "target_kind", "target_id", "erased", "receipt_hash")
    data = {"event_type": "erasure.completed", "export_run_ids": []} | {
        name: statement[name] for name in told
    }
    feed.publish(
        erasure.space,
        "erasure.completed",
        [data | ({"retained": erasure.retained} if erasure.retained else {})],
    )
