"""Serves a turn in the form that a runner plays back. Pointers are handed on, and never fetched."""

from datetime import datetime
from uuid import UUID, uuid4

import msgspec
from django.db.models import prefetch_related_objects
from django.utils.translation import gettext as _
from msgspec import Struct

from apps.audit.actors import Actor
from apps.core.classified.masking import mask_struct
from apps.core.errors import Invalid, NotFound, Problem
from apps.core.wire import Id, Wire
from apps.replay.assertions import Assertion
from apps.replay.history import HistoryEntry, history_before
from apps.replay.matching import live_hashes
from apps.replay.models import Scenario
from apps.replay.pins import Mode, Varied, check_pins
from apps.replay.selectors import scenario_in, turns_of
from apps.replay.sub_turns import sub_turns_of
from apps.spaces.documents import Pin
from apps.spaces.models import Space
from apps.turns.models import Turn
from apps.turns.queries.reading import OpenTurn, open_turn, record_read
from apps.turns.records.frames import open_contents, open_frame
from apps.turns.records.record import DETAIL_KEYS, Build, Call, TurnId, TurnRecord
from apps.turns.storage.cohorts import blockers_of, faults_among
from apps.turns.storage.retention import live_turns

# The protocol's bounds on a record.
_MAX_CALLS, _MAX_BLOBS = 500, 1000


class ReplayExpired(Problem):
    status, code = 410, "replay_expired"


class CaseRequest(Wire):
    turn_id: TurnId
    build: Build
    scenario_id: Id | None = None
    mode: Mode = "hermetic_turn"
    vary: Varied = []


class CaseInput(Struct, omit_defaults=True):
    kind: str
    text: str | None = None


class Case(Struct, omit_defaults=True):
    case_id: UUID
    turn_id: str
    mode: Mode
    vary: list[Pin]
    required_pins: list[Pin]
    record: TurnRecord
    input: CaseInput
    history: list[HistoryEntry]
    assertions: list[Assertion]
    scenario_id: UUID | None = None
    # Left out under a legal hold.
    expires_at: datetime | None = None


def open_case(space: Space, asked: CaseRequest, *, actor: Actor) -> Case:
    scenario = scenario_in(space, asked.scenario_id) if asked.scenario_id else None
    turn = _turn_for(space, scenario, asked.turn_id)
    required = space.recording.required_pins
    if blockers := blockers_of(turn.cohort, required):
        faults = faults_among(blockers)
        cause = (
            _("this turn cannot be replayed")
            if faults
            else _("this is a sub-turn: replay the turn around it")
        )
        raise Invalid("turn_id", cause, code="not_replayable", reasons=faults)
    # The recorded pins were masked, so the same build must be masked too if it is to match them.
    mask_struct(asked.build, {})
    check_pins(turn.cohort.pins, msgspec.to_builtins(asked.build.pins), required, asked.vary)

    opened = open_turn(space, turn)
    record = opened.frame.record
    history = history_before(space, turn, record)
    sub_turns = sub_turns_of(space, [turn])[turn.turn_id]
    prefetch_related_objects(sub_turns, "cohort", "conversation", "task", "body")
    playable = _playable_record(space, opened, history)
    for sub_turn in sub_turns:
        _add_answers(playable, _playable_record(space, open_turn(space, sub_turn), history))
    answers_message = record.kind == "message" and history and history[-1].role == "customer"
    case = Case(
        case_id=uuid4(),
        turn_id=turn.turn_id,
        mode=asked.mode,
        vary=asked.vary,
        required_pins=required,
        record=playable,
        input=CaseInput(record.kind, history[-1].text if answers_message else None),
        history=history,
        assertions=[
            one for one in (scenario.assertions if scenario else ()) if one.turn_id in (None, turn.turn_id)
        ],
        scenario_id=scenario.id if scenario else None,
        expires_at=None if opened.held else opened.expires_at,
    )
    record_read(space, "replay.case_read", [turn, *sub_turns], actor=actor)
    return case


def _turn_for(space: Space, scenario: Scenario | None, turn_id: str) -> Turn:
    if scenario and turn_id not in scenario.turn_ids:
        raise NotFound(_("This turn is not part of that scenario."))
    turns = turns_of(space, [scenario]) if scenario else live_turns(space)
    if turn := turns.select_related("cohort", "conversation", "task", "body").filter(turn_id=turn_id).first():
        return turn
    if scenario:
        raise ReplayExpired(_("This turn of the scenario has expired or was erased."))
    raise NotFound(_("This turn has expired, or was never recorded."))


def _playable_record(space: Space, opened: OpenTurn, history: list[HistoryEntry]) -> TurnRecord:
    turn, frame, contents = opened.turn, opened.frame, opened.contents
    if opened.withheld:
        # The arguments stay out of the case, but their calls cannot be answered without their hashes.
        frame = open_frame(space.vault, turn.turn_id, turn.body.frame)
        contents = open_contents(space.vault, turn.turn_id, turn.body.contents)
    contents = {key: value for key, value in contents.items() if key not in DETAIL_KEYS}
    hashes = live_hashes(frame, contents, (entry.text for entry in history))

    record = opened.whole_record()
    # A runner has no use for the prompts that spans added.
    record.blobs = {key: blob for key, blob in record.blobs.items() if key not in DETAIL_KEYS}
    calls, stand_ins = [], []
    for position, call in enumerate(record.calls, 1):
        likeliest, *others = hashes.get(call.call_id) or [""]
        calls.append(msgspec.structs.replace(call, args_hash=likeliest or None))
        if call.kind == "tool" and call.status == "ok" and call.result_model:
            stand_ins += [
                (rank, _stand_in(call, f"stand-in:{position}:{rank}", args_hash))
                for rank, args_hash in enumerate(others, 1)
            ]
    stand_ins.sort(key=lambda ranked: ranked[0])
    return msgspec.structs.replace(record, calls=[*calls, *(call for _rank, call in stand_ins)][:_MAX_CALLS])


def _add_answers(record: TurnRecord, sub_turn: TurnRecord) -> None:
    """A runner looks for answers in one record, also while the agent is inside a sub-turn."""
    for call in sub_turn.calls:
        has_room = len(record.calls) < _MAX_CALLS and len(record.blobs) < _MAX_BLOBS
        if has_room and call.kind == "tool" and call.status == "ok" and call.result_model and call.args_hash:
            key = f"subturn:{len(record.calls)}"
            record.blobs[key] = sub_turn.blobs[call.result_model]
            record.calls.append(
                _stand_in(msgspec.structs.replace(call, result_model=key), key, call.args_hash)
            )


def _stand_in(call: Call, call_id: str, args_hash: str) -> Call:
    """The same answer under another hash."""
    return Call(
        call_id, "tool", call.name, args_hash=args_hash, result_model=call.result_model, synthetic=True
    )
