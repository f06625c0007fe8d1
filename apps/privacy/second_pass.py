"""The `pii_model` pass over stored tool arguments. Readers get none of them until it has run."""

import logging
from collections import defaultdict
from typing import Any

import msgspec
from django.core.cache import cache
from django.db import transaction
from django.utils.translation import gettext as _

from apps.audit.actors import system
from apps.core.damage import Damage
from apps.core.db.locks import lock_content
from apps.core.errors import Invalid
from apps.privacy import batches, pii_extra
from apps.privacy.detection import NameFinder, name_finder
from apps.privacy.erasure import replacements
from apps.privacy.placeholders import with_placeholders
from apps.spaces.models import Space
from apps.turns.ingest.digests import replace_digests
from apps.turns.ingest.preparation import Prepared, prepare
from apps.turns.models import Turn
from apps.turns.records.frames import Frame, open_contents, open_frame
from apps.turns.storage.macs import update_turns
from apps.turns.storage.rewriting import Rewrite, rewrite_turns

logger = logging.getLogger(__name__)

BATCH = 20
LOAD_RETRY_SECONDS = 300
_LOAD_FAILED = "second-pass:load-failed"


def require_available() -> None:
    """Looks for the `pii` extra without importing it."""
    if not pii_extra.is_installed():
        cause = _("this needs the pii extra. Install it on the server with: %(command)s")
        raise Invalid("document.pii_model", cause % {"command": pii_extra.install_command()})


def model_failed_to_load() -> bool:
    return bool(cache.get(_LOAD_FAILED))


def run_second_pass() -> None:
    """Turning `pii_model` off spares later turns only: those that wait were recorded on its promise."""
    spaces = Space.objects.filter(id__in=Turn.objects.filter(awaits_second_pass=True).values("space_id"))
    if not spaces or model_failed_to_load():
        return
    try:
        find_names = name_finder()
    except Exception:
        logger.exception("The model that NIADRA_PII_MODEL names did not load, so arguments stay withheld.")
        cache.set(_LOAD_FAILED, True, LOAD_RETRY_SECONDS)
        return
    waiting = {
        space: batches.candidates(space.turns.filter(awaits_second_pass=True), "id", BATCH)
        for space in spaces
    }
    # A batch of each in turn, so that a busy space does not keep the others waiting.
    while due := {space: ids for space, found in waiting.items() if (ids := next(found, None))}:
        for space, ids in due.items():
            _pass_over(space, ids, find_names)


def _pass_over(space: Space, ids: list[int], find_names: NameFinder) -> None:
    turns = Turn.objects.filter(id__in=ids, awaits_second_pass=True)
    seen, masked = {}, {}
    identifiers: dict[int, set[str]] = defaultdict(set)
    damage, whole = Damage[Turn](), turns.select_related("body", "cohort__source__space")
    for turn, new in damage.readable(whole, lambda turn: _masked(turn, find_names, identifiers[turn.id])):
        masked[turn.id], seen[turn.id] = new, bytes(turn.body.frame)

    with transaction.atomic():
        lock_content(space.id, shared=True)
        locked = list(turns.select_for_update().order_by("turn_id").values_list("id", flat=True))
        current = Turn.objects.filter(id__in=locked).select_related("body").defer("body__contents")
        # One that was rewritten while the model ran stays in the queue.
        same = [turn for turn in current if turn.id in seen and seen[turn.id] == bytes(turn.body.frame)]
        update_turns(
            Turn.objects.filter(id__in=[turn.id for turn in [*same, *damage.rows]]), awaits_second_pass=False
        )
        rewrites = [
            Rewrite(turn, new, {"awaits_second_pass": False}) for turn in same if (new := masked[turn.id])
        ]
        replacements.remember(space, {one.turn.id: identifiers[one.turn.id] for one in rewrites})
        rewrite_turns(space, rewrites, cause="pii_model", actor=system("pii_model"))


def _masked(turn: Turn, find_names: NameFinder, identifiers: set[str]) -> Prepared | None:
    """None when its arguments have nothing to mask."""
    source = turn.cohort.source
    frame = open_frame(source.space.vault, turn.turn_id, turn.body.frame)
    contents: dict[str, Any] = open_contents(source.space.vault, turn.turn_id, turn.body.contents)
    keys = [key for key in frame.record.argument_keys() if key in contents]
    arguments = {key: msgspec.json.decode(contents[key]) for key in keys}
    try:
        masked = with_placeholders(arguments, find_names, source.space.phone_region, identifiers)
    except Exception as error:
        # Its message could quote the text.
        logger.error("The second pass raised %s, so a turn's arguments were dropped.", type(error).__name__)
        masked = {}
    if masked == arguments:
        return None

    for key in keys:
        if key not in masked:
            del contents[key]
            _replace_digests(frame, key, None)
            if frame.record.completeness in ("complete", "unknown"):
                frame.record.completeness = "partial"
        elif masked[key] != arguments[key]:
            contents[key] = masked[key]
            _replace_digests(frame, key, masked[key])
    return prepare(source, frame, contents)


def _replace_digests(frame: Frame, key: str, value: Any) -> None:
    """The old digests would let the arguments be guessed, so only a replay case keeps one."""
    for call, old_hash in replace_digests(frame, key, value):
        frame.original_args_hashes.setdefault(call.call_id, old_hash)
