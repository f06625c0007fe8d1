"""Decrypts a turn for a reader. The receipt of the read is committed before any content is returned."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec
from django.db import transaction
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.conversations.receipt_links import link_receipt
from apps.core.damage import naming
from apps.core.errors import NotFound
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.records.frames import Frame, open_contents, open_frame
from apps.turns.records.record import Blob, TurnRecord
from apps.turns.storage.cohorts import Blocker, blockers_of
from apps.turns.storage.retention import expires_at, live_turn, live_turns

# This replaces the digest of a withheld argument. The protocol requires a digest, but a short argument could
# be guessed from its real one.
WITHHELD_DIGEST = "sha256:" + "0" * 64


@dataclass(frozen=True)
class OpenTurn:
    turn: Turn
    frame: Frame
    contents: dict[str, msgspec.Raw]
    blockers: list[Blocker]
    held: bool
    expires_at: datetime
    # The keys of the argument blobs that the `pii_model` pass has yet to see. They have no content here,
    # their digest is `WITHHELD_DIGEST`, and their calls have no `args_hash`.
    withheld: frozenset[str] = frozenset()

    def whole_record(self) -> TurnRecord:
        """The record with its values, as the protocol defines it."""
        record = self.frame.record.in_protocol_form()
        blobs = {
            key: msgspec.structs.replace(blob, content=self.contents.get(key, msgspec.UNSET))
            for key, blob in record.blobs.items()
        }
        return msgspec.structs.replace(record, blobs=blobs)


def read_turn(space: Space, turn_id: str, *, with_values: bool = True, actor: Actor) -> OpenTurn:
    unread = () if with_values else ("body__contents",)
    turn = live_turn(space, turn_id, "conversation", "body", defer=unread)
    if not turn:
        # The join above misses a turn whose cohort or conversation is gone.
        turn = live_turns(space).filter(turn_id=turn_id).first() if turn_id.isprintable() else None
    if not turn:
        raise NotFound(_("This turn has expired, or was never recorded."))
    opened = open_turn(space, turn, with_values=with_values)
    record_read(space, "turn.read", [turn], actor=actor)
    return opened


def open_turn(space: Space, turn: Turn, *, with_values: bool = True) -> OpenTurn:
    """For callers that write one receipt for many turns, with `record_read`. Raises `Damaged`."""
    with naming(turn):
        return _open(space, turn, with_values)


def _open(space: Space, turn: Turn, with_values: bool) -> OpenTurn:
    frame = open_frame(space.vault, turn.turn_id, turn.body.frame)
    contents = open_contents(space.vault, turn.turn_id, turn.body.contents) if with_values else {}
    withheld = _withhold_arguments(frame) if turn.awaits_second_pass else frozenset()
    return OpenTurn(
        turn=turn,
        frame=frame,
        contents={key: value for key, value in contents.items() if key not in withheld},
        withheld=withheld,
        blockers=blockers_of(turn.cohort, space.recording.required_pins),
        held=turn.conversation.held or bool(turn.task and turn.task.held),
        expires_at=expires_at(turn, space.recording),
    )


def _withhold_arguments(frame: Frame) -> frozenset[str]:
    keys = frozenset(frame.record.argument_keys())
    for key in keys:
        frame.record.blobs[key] = Blob(WITHHELD_DIGEST)
    for call in frame.record.calls:
        if call.args:
            call.args_hash = None
    frame.original_args_hashes, frame.spans = {}, b""
    return keys


@transaction.atomic(savepoint=False)
def record_read(space: Space, action: str, turns: Sequence[Turn], *, actor: Actor) -> None:
    conversations = {turn.conversation_id for turn in turns}
    receipt = write_receipt(
        space.id,
        action,
        kind=Receipt.Kind.QUALITY,
        actor=actor,
        target=f"turn:{turns[0].turn_id}" if len(turns) == 1 else "turns",
        item_ids=[turn.turn_id for turn in turns],
        conversation_key=next(iter(conversations)) if len(conversations) == 1 else None,
    )
    link_receipt(receipt, conversations | {turn.task_id for turn in turns})
