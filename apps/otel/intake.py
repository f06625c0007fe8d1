"""Takes a request's spans as turns and messages, and commits them before the caller answers.

New turns take a fixed number of queries. Every step is safe to repeat, so a retry finishes a failed request.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from django.db import transaction

from apps.audit.actors import system
from apps.core import wire
from apps.core.errors import Conflict, Invalid, Problem, TooLarge
from apps.otel import messages
from apps.otel.assembly import Draft, task_of
from apps.otel.attributes import Known
from apps.otel.parts import Arrival, read_arrival
from apps.otel.sampling import defer_sample
from apps.otel.spans import Span
from apps.otel.stragglers import erase_traces
from apps.otel.threads import Thread, store_threads
from apps.spaces.models import Source
from apps.spaces.services.sources import count_refusals
from apps.turns.ingest.intake import store_new
from apps.turns.ingest.preparation import Prepared
from apps.turns.ingest.revising import lock_turns, revise_turns
from apps.turns.records.frames import open_contents, open_frame
from apps.turns.storage.rewriting import Rewrite

MAX_SPANS = 10_000
MAX_EVENTS = 20_000
MAX_INHERITED_BYTES = 64 * 2**20
_LONGEST_MESSAGE = 500


@dataclass
class Report:
    """By each span's place in the request."""

    rejected: dict[int, Problem] = field(default_factory=dict)
    # The span was taken, but not all that it said.
    warnings: dict[int, Problem] = field(default_factory=dict)

    @property
    def problems(self) -> dict[int, Problem]:
        return self.warnings | self.rejected

    @property
    def message(self) -> str:
        first = islice(sorted(self.problems.items()), 20)
        text = "; ".join(f"span {place}: {problem.code}: {problem.detail}" for place, problem in first)
        return text[:_LONGEST_MESSAGE]


def take_spans(source: Source, spans: Iterable[Span | Invalid]) -> Report:
    export = _Export(source)
    for position, span in enumerate(spans):
        if position == MAX_SPANS or export.events > MAX_EVENTS:
            raise TooLarge(f"A request has at most {MAX_SPANS} spans and {MAX_EVENTS} messages.")
        export.read(position, span)
    export.store()
    return export.report


class _Export:
    def __init__(self, source: Source) -> None:
        self.source, self.space = source, source.space
        self.mode = self.space.recording.otlp_mode_of(source.id)
        self.report = Report()
        self.arrivals: dict[str, list[Arrival]] = defaultdict(list)
        self.threads: list[tuple[int, Thread]] = []
        self.events = 0
        self.inherited_bytes = 0

    def read(self, position: int, span: Span | Invalid) -> None:
        if isinstance(span, Invalid):
            self.report.rejected[position] = span
            return
        self.inherited_bytes += span.inherited_bytes
        if self.inherited_bytes > MAX_INHERITED_BYTES:
            raise TooLarge("A request has at most 64 MiB of resource attributes, counted once for each span.")
        try:
            self._read(position, span)
        except Problem as problem:
            self.report.rejected[position] = problem

    def _read(self, position: int, span: Span) -> None:
        in_turn = "gen_ai.operation.name" in span.attributes or any(
            "niadra.exposure.id" in event.attributes for event in span.exposures
        )
        has_events = messages.has_events(span)
        if not (in_turn or has_events):
            return
        span.check()
        known = wire.convert(span.attributes, Known, strict=False)
        task_id = task_of(span.trace_id)
        turn_id = known.turn_id or task_id
        if in_turn:
            self.arrivals[turn_id].append(read_arrival(position, span, known, self.space.recording))
        if has_events:
            try:
                handles = messages.read_handles(span, self.source)
                events = messages.read_events(span, known, self.source, handles)
            except Problem as problem:
                # Text that could not be found by its customer's handle could not be erased by it.
                (self.report.warnings if in_turn else self.report.rejected)[position] = problem
                return
            if events:
                self.threads.append((position, Thread(turn_id, task_id, known.conversation_id, events)))
                self.events += len(events)
            if known.conversation_id and handles and not in_turn:
                # The turn does not take this span's conversation, and must still be found by its customer.
                seen = [event for event in events if event.kind == "system_event"]
                self.threads.append((position, Thread(turn_id, task_id, None, seen)))

    def store(self) -> None:
        turns = {}
        for turn_id in self.arrivals:
            draft = Draft(turn_id, self.mode)
            if self._add_arrivals(draft):
                turns[turn_id] = draft.prepared(self.source)
        with transaction.atomic():
            outcome = store_new(self.space, list(turns.values()))
            defer_sample(self.space, outcome.stored)

        discarded = outcome.discarded
        if outcome.already_there:
            discarded += self._merge([turn.record.turn_id for turn in outcome.already_there], turns)
        if discarded:
            erase_traces(self.source, [(task, turn) for turn in discarded for task in self._tasks(turn)])

        conversations = {
            task: turn.record.conversation_id
            for turn in turns.values()
            if turn.record.conversation_id
            for task in self._tasks(turn)
        }
        threads = [thread for place, thread in self.threads if place not in self.report.rejected]
        store_threads(self.source, threads, conversations)
        count_refusals(self.source, (problem.code for problem in self.report.problems.values()))

    @transaction.atomic
    def _merge(self, turn_ids: list[str], turns: dict[str, Prepared]) -> list[Prepared]:
        """Brings `turns` up to date as well. Returns those that turn out to be of an erased conversation."""
        vault, rewrites = self.space.vault, []
        for turn in lock_turns(self.space, turn_ids):
            turn_id = turn.turn_id
            if turn.cohort.source_id != self.source.id:
                del turns[turn_id]
                for arrival in self.arrivals[turn_id]:
                    self.report.rejected[arrival.position] = Conflict("Another source recorded this turn.")
                continue
            frame = open_frame(vault, turn_id, turn.body.frame)
            # A record that was sent whole has no spans, and spans add nothing to it.
            if frame.spans:
                draft = Draft.reopened(frame, open_contents(vault, turn_id, turn.body.contents))
                grew = self._add_arrivals(draft)
                turns[turn_id] = draft.prepared(self.source)
                if grew:
                    rewrites.append(Rewrite(turn, turns[turn_id]))
        erased = revise_turns(self.space, rewrites, cause="late_spans", actor=system("intake"))
        return [rewrite.new for rewrite in erased]

    def _add_arrivals(self, draft: Draft) -> bool:
        grew = False
        for arrival in self.arrivals[draft.turn_id]:
            try:
                grew |= draft.add(arrival, self.mode)
                self.report.rejected.pop(arrival.position, None)
            except TooLarge as problem:
                self.report.rejected[arrival.position] = problem
        return grew

    def _tasks(self, turn: Prepared) -> set[str]:
        return {task_of(arrival.part.trace_id) for arrival in self.arrivals[turn.record.turn_id]}
