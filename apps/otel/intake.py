"""Takes a request's spans or log records as turns and messages, and commits them before the caller answers."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from apps.core.db.round_trips import atomic_in_few_round_trips
from apps.core.errors import Conflict, Invalid, Problem
from apps.otel.arrivals import Arrival, ArrivalReader
from apps.otel.evaluations import Evaluations
from apps.otel.filing import Filing, TurnsAlreadyStored
from apps.otel.spans import Span
from apps.otel.stragglers import erase_traces
from apps.otel.talk import Reader
from apps.spaces.models import Source
from apps.spaces.services.sources import count_refusals

_LONGEST_MESSAGE = 500


@dataclass
class Report:
    """What went wrong with the spans of a request, keyed by each span's position in it."""

    rejected: dict[int, Problem] = field(default_factory=dict)
    # These spans were accepted, but some of their content was left out.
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
    report, reader = Report(), ArrivalReader(source)
    arrivals, unused_logs = [], Counter[str]()
    evaluations, evaluation_logs = Evaluations(source, reader.talk), set()
    for position, span in enumerate(spans):
        if isinstance(span, Invalid):
            report.rejected[position] = span
            continue
        if span.events and evaluations.read(position, span) and span.logged:
            evaluation_logs.add(position)
            continue
        try:
            arrival = reader.read(position, span)
        except Invalid as problem:
            report.rejected[position] = problem
            continue
        if arrival:
            arrivals.append(arrival)
        else:
            unused_logs[span.producer] += 1
    report.warnings = {arrival.position: arrival.warning for arrival in arrivals if arrival.warning}

    filing = _file(source, arrivals, reader.talk, unused_logs)
    for arrival in filing.rejected:
        report.rejected[arrival.position] = Conflict("Another source recorded this turn.")
    if filing.discarded:
        erase_traces(source, filing.discarded)
    evaluations.store()
    for position, refusal in evaluations.problems.items():
        (report.rejected if position in evaluation_logs else report.warnings).setdefault(position, refusal)
    refusals = evaluations.problems | report.rejected
    count_refusals(source, (problem.code for problem in refusals.values()))
    return report


def _file(source: Source, arrivals: list[Arrival], reader: Reader, unused_logs: Mapping[str, int]) -> Filing:
    known_turn_ids: set[str] = set()
    while True:
        filing = Filing(source, arrivals, reader)
        try:
            with atomic_in_few_round_trips():
                filing.run(known_turn_ids, unused_logs)
        except TurnsAlreadyStored as found:
            known_turn_ids |= found.turn_ids
        else:
            return filing
