"""Takes `gen_ai.evaluation.result` events, on spans or as log records, as scores.

The convention names what is judged by the event's span, or else by `gen_ai.response.id`. Which turn holds that is
left to `evaluated_turns`, because the span may not have arrived yet.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db import transaction

from apps.audit.actors import system
from apps.conversations.selectors import conversation_key
from apps.core import wire
from apps.core.errors import Invalid, Problem
from apps.core.masking import mask_text
from apps.otel.models import EvaluatedSpan
from apps.otel.spans import Event, Span
from apps.otel.talk import Reader
from apps.scores.intake import LONGEST_COMMENT, Given, Scoring
from apps.spaces.models import Source
from apps.turns.records.record import TurnId

EVENT = "gen_ai.evaluation.result"
_PREFIX = "gen_ai.evaluation."
_VALUE = _PREFIX + "score.value"
# The same number as for spans, since each is a row.
MOST_A_REQUEST = 10_000


@dataclass(frozen=True)
class _Evaluation:
    # The place in the request of its span or log record.
    position: int
    given: Given
    # None if the event names its turn or its conversation.
    evaluated: EvaluatedSpan | None


class Evaluations:
    """Collects one request's evaluations, and stores them after its spans."""

    def __init__(self, source: Source, talk: Reader) -> None:
        self._source, self._talk = source, talk
        self._found: list[_Evaluation] = []
        self.problems: dict[int, Problem] = {}

    def read(self, position: int, span: Span) -> bool:
        """Says whether the span had any."""
        # Some loggers cannot give a record the name of an event, so its required attribute is enough.
        events = [one for one in span.events if one.name == EVENT or _PREFIX + "name" in one.attributes]
        for event in events:
            try:
                if len(self._found) >= MOST_A_REQUEST:
                    raise Invalid(EVENT, f"a request has at most {MOST_A_REQUEST:,}")
                self._found.append(self._evaluation(position, span, event))
            except Invalid as problem:
                self.problems.setdefault(position, problem)
        return bool(events)

    def _evaluation(self, position: int, span: Span, event: Event) -> _Evaluation:
        sent, space = event.attributes, self._source.space
        value = wire.convert(sent[_VALUE], float, _VALUE, strict=False) if _VALUE in sent else None
        name, label = (str(sent.get(_PREFIX + member, "")) for member in ("name", "score.label"))
        if value is None and not label:
            raise Invalid(_VALUE, "required without a label, so a failed evaluation is left out")
        # An explanation quotes the prompt and the answer, so it is kept only where those are.
        comment = (
            str(sent.get(_PREFIX + "explanation", ""))
            if space.recording.keeps_prompts(self._source.id)
            else ""
        )
        evaluated = self._evaluated(span, sent)
        part = f"{evaluated.trace_id} {evaluated.span_id} {evaluated.response}".strip()
        named = span.attributes | sent
        turn_id, key = "", None
        if "niadra.turn.id" in named:
            turn_id = wire.convert(named["niadra.turn.id"], TurnId, "niadra.turn.id")
        elif not part and "gen_ai.conversation.id" in named:
            key = conversation_key(space, str(named["gen_ai.conversation.id"]))
        elif not part:
            raise Invalid(EVENT, "needs the span that it judges, or gen_ai.response.id")
        # An exporter that sends again repeats all of this.
        identity = f"{part} {turn_id} {key} {event.time} {name} {value} {label}"
        given = Given(identity, name, value, label, _shortened(comment), None, turn_id, key, part)
        return _Evaluation(position, given, None if turn_id or key else evaluated)

    def _evaluated(self, span: Span, sent: Mapping[str, Any]) -> EvaluatedSpan:
        response_id = sent.get("gen_ai.response.id")
        evaluated = EvaluatedSpan(response=self._talk.response_key(response_id) if response_id else "")
        if len(span.trace_id) == 32 and span.trace_id.strip("0") and len(span.span_id) == 16:
            evaluated.trace_id, evaluated.span_id = span.trace_id, span.span_id
        return evaluated

    def store(self) -> None:
        if self._found:
            with transaction.atomic():
                scoring = Scoring(self._source.space, self._source, system("intake"))
                EvaluatedSpan.objects.bulk_create(list(self._take(scoring, self._found)), batch_size=500)

    def _take(self, scoring: Scoring, found: Sequence[_Evaluation]) -> Iterator[EvaluatedSpan]:
        for one, taken in zip(found, scoring.take([one.given for one in found]), strict=True):
            if isinstance(taken, Problem):
                self.problems.setdefault(one.position, taken)
            elif taken.status == "stored" and one.evaluated:
                one.evaluated.score, one.evaluated.check_at = taken.score, taken.score.created_at
                yield one.evaluated


def _shortened(explanation: str) -> str:
    """An exporter cannot shorten it and send it again, so refusing it would lose the score.

    It is masked first, because a cut could leave half of a card number that masking no longer knows.
    """
    if len(explanation) <= LONGEST_COMMENT:
        return explanation
    return mask_text(explanation[: 2 * LONGEST_COMMENT], {})[: LONGEST_COMMENT - 1] + "…"
