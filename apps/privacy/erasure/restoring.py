"""Carries erasures across a restore, which would otherwise bring back what they removed."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal
from uuid import UUID

import msgspec
from django.utils import timezone

from apps.audit.actors import Actor
from apps.core import wire
from apps.core.errors import Unavailable
from apps.privacy.batches import locked_batch
from apps.privacy.coverage import Scope
from apps.privacy.erasure.job import run_erasures
from apps.privacy.erasure.recognition import recognise
from apps.privacy.erasure.requests import columns_of, extend, mark_target, write_request_receipt
from apps.privacy.holds import place_hold
from apps.privacy.models import Erasure, Reach
from apps.privacy.selectors import holds_keeping
from apps.privacy.targets import Target, handle_target, target_by_key
from apps.spaces.models import Space

Kind = Literal["conversation", "task", "handle"]


class _Hold(wire.Wire):
    hold_id: UUID
    target_kind: Kind
    target_key: UUID


class _Entry(wire.Wire):
    version: Literal[1]
    request_id: UUID
    space_id: UUID
    target_kind: Kind
    target_key: UUID
    requested_at: wire.Moment
    keys: list[UUID]
    shared: list[UUID]
    # The active holds that keep part of it. The backup may be older than they are.
    holds: list[_Hold]


def export_erasures() -> list[dict[str, Any]]:
    """Every erasure of every space, oldest first, as JSON that holds only ids and keyed hashes."""
    entries = []
    erasures = list(Erasure.objects.select_related("space").order_by("requested_at"))
    reaches: dict[UUID, dict[UUID, bool]] = defaultdict(dict)
    for erasure_id, key, shared in Reach.objects.values_list("erasure_id", "key", "shared"):
        reaches[erasure_id][key] = shared
    for erasure in erasures:
        reach = reaches[erasure.id]
        holds = holds_keeping(erasure) if erasure.retained or erasure.is_working else []
        entries.append(
            {
                "version": 1,
                "request_id": erasure.id,
                "space_id": erasure.space_id,
                "target_kind": erasure.target_kind,
                "target_key": erasure.target_key,
                "requested_at": erasure.requested_at,
                "keys": sorted(reach),
                "shared": sorted(key for key in reach if reach[key]),
                "holds": [
                    {"hold_id": hold.id, "target_kind": hold.target_kind, "target_key": hold.target_key}
                    for hold in holds
                ],
            }
        )
    return msgspec.to_builtins(entries)


def check_exported(entries: Iterable[dict[str, Any]]) -> list[_Entry]:
    return wire.convert(list(entries), list[_Entry], "erasures")


def reapply_erasures(entries: Iterable[dict[str, Any]], actor: Actor) -> int:
    """Runs those that this database has not seen in full, to their end, and returns how many that was."""
    spaces = Space.objects.in_bulk()
    known = [entry for entry in check_exported(entries) if entry.space_id in spaces]
    targets = {space_id: _targets_in(space, known) for space_id, space in spaces.items()}
    reapplied = [
        entry.request_id
        for entry in known
        if _reapply(spaces[entry.space_id], entry, targets[entry.space_id].get(entry.target_key), actor)
    ]
    run_erasures()
    if Erasure.objects.filter(status=Erasure.Status.FAILED).exists():
        raise Unavailable("An erasure could not be applied again. The server's jobs will keep trying.")
    return len(reapplied)


def _targets_in(space: Space, entries: Iterable[_Entry]) -> dict[UUID, Target]:
    """Of the erasures that the backup lacks. Its links or its text give back the handle that mentions are found by."""
    present = set(space.erasures.values_list("id", flat=True))
    new = [entry for entry in entries if entry.space_id == space.id and entry.request_id not in present]
    targets = {
        entry.target_key: target for entry in new if (target := target_by_key(space, entry.target_key))
    }
    unlinked = {entry.target_key for entry in new if entry.target_kind == "handle"} - targets.keys()
    return targets | {key: handle_target(space, handle) for key, handle in recognise(space, unlinked).items()}


def _reapply(space: Space, entry: _Entry, found: Target | None, actor: Actor) -> bool:
    # An earlier release may have keyed it by another spelling of the handle, and its receipts name that key.
    erased = Target(entry.target_kind, entry.target_key, handle=found.handle if found else None)
    with locked_batch(space.id):
        erasure, created = space.erasures.get_or_create(
            id=entry.request_id,
            defaults={"requested_at": entry.requested_at, "requested_by": actor.label, **columns_of(erased)},
        )
        if not created and set(erasure.reach.values_list("key", flat=True)).issuperset(entry.keys):
            return False
        for hold in entry.holds:
            if not space.legal_holds.filter(id=hold.hold_id).exists():
                stored = target_by_key(space, hold.target_key)
                target = Target(hold.target_kind, stored.key if stored else hold.target_key)
                place_hold(
                    space, target, reason="Placed again after a restore.", actor=actor, id=hold.hold_id
                )
        mark_target(erasure)
        extend(erasure, Scope(set(entry.keys), set(entry.shared)))
        space.erasures.filter(id=erasure.id).update(due_at=timezone.now())
        write_request_receipt(erasure, "erasure.reapplied", actor)
    return True
