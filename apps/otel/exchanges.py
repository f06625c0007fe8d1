"""Divides the work of a trace into exchanges: one for each message of the customer's.

A trace is usually one exchange. It is several when it spans a voice call or a session, and an exchange is
several traces when nothing but the model's client is instrumented.
"""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from apps.otel.parts import Part
from apps.otel.talk import Talk

# In nanoseconds. A person takes longer than this to answer, and an agent's next call follows sooner.
PAUSE = 10**9


@dataclass(eq=False, slots=True)
class Work:
    """An outermost call, or another span that has no call below it, with what the spans around it say."""

    part: Part
    trace_id: str
    talk: Talk | None
    conversation_id: str | None
    # The outermost span around it that stands for an exchange, and the outermost that is an agent's run.
    marker: Part | None
    run: Part | None

    @property
    def holder(self) -> Part | None:
        return self.marker or self.run


@dataclass(eq=False, slots=True)
class Exchange:
    # The span after which the exchange's turn is named.
    opener: Part
    trace_id: str
    # Set if an agent asked the question, and not the customer.
    asked_by: "Exchange | None" = None
    work: list[Work] = field(default_factory=list)
    conversation_id: str | None = None
    # The latest model call for each question, and for each set of instructions.
    by_question: dict[str, Work] = field(default_factory=dict)
    by_instructions: dict[str, Work] = field(default_factory=dict)
    # The latest run of each agent.
    runs: dict[str | None, Part] = field(default_factory=dict)

    def add(self, work: Work) -> None:
        self.work.append(work)
        self.conversation_id = self.conversation_id or work.conversation_id
        if work.talk and work.talk.question:
            self.by_question[work.talk.question] = self.by_instructions[work.talk.instructions] = work
        if work.run:
            self.runs[work.run.agent] = work.run


def exchanges_of(work: list[Work]) -> list[Exchange]:
    """Divides `work`, which is in order of time. Each trace's exchanges come back in that order too."""
    sequences: dict[tuple[str, str], _Sequence] = {}
    first_talks = {one.run: one.talk for one in reversed(work) if one.talk}
    in_trace = Counter(one.trace_id for one in work)
    for one in work:
        thread = one.conversation_id or (one.talk and one.talk.first_tool_call)
        is_alone = one.part.is_lone_call and in_trace[one.trace_id] == 1
        key = ("lone calls", thread) if thread and is_alone else ("trace", one.trace_id)
        if key not in sequences:
            sequences[key] = _Sequence(first_talks)
        sequences[key].add(one)
    return [exchange for sequence in sequences.values() for exchange in sequence.exchanges]


class _Sequence:
    """The exchanges of one trace, or of one conversation's lone calls."""

    def __init__(self, first_talks: dict[Part | None, Talk]) -> None:
        self.exchanges: list[Exchange] = []
        self._first_talks = first_talks
        self._current: Exchange | None = None
        self._by_holder: dict[Part, Exchange] = {}
        self._by_question: dict[tuple[str, int], Exchange] = {}
        # For each sentence passed to a tool that has not answered yet, the exchange that passed it.
        self._delegated: dict[str, Exchange] = {}

    def add(self, work: Work) -> None:
        exchange = self._continued(work) or self._delegation(work) or self._customers_exchange(work)
        exchange.add(work)
        if work.holder and not (exchange.asked_by and work.holder in self._by_holder):
            self._by_holder[work.holder] = exchange
        if talk := work.talk:
            self._by_question[talk.exchange] = exchange
            self._delegated |= {words: exchange for words in talk.delegates if words != talk.question}

    def _continued(self, work: Work) -> Exchange | None:
        exchange = self._by_question.get(work.talk.exchange) if work.talk and work.talk.follows_tool else None
        if not exchange or _names_another_conversation(exchange, work):
            return None
        self._delegated = {words: asker for words, asker in self._delegated.items() if asker is not exchange}
        return exchange

    def _delegation(self, work: Work) -> Exchange | None:
        """A call whose only question is what an agent has just passed to a tool is a sub-agent's."""
        asker = self._delegated.get(work.talk.question) if work.talk and work.talk.questions == 1 else None
        return asker and self._open(work, work.part, asker)

    def _customers_exchange(self, work: Work) -> Exchange:
        known = self._by_holder.get(work.holder) if work.holder else None
        current = known or self._current
        if not current or (not known and self._starts_anew(current, work)):
            return self._open(work, work.holder or work.part)
        if work.marker or not (earlier := self._earlier_question(current, work)):
            return current
        # What came after the longest wait, such as a search before the model's call, is for the new question.
        since = [*current.work[current.work.index(earlier) :], work]
        pause, cut = max((b.part.start - a.part.end, n) for n, (a, b) in enumerate(pairwise(since), 1))
        if pause < PAUSE and not _customer_spoke(earlier, work, since):
            return current
        exchange = self._open(work, work.part)
        for moved in since[cut:-1]:
            current.work.remove(moved)
            exchange.add(moved)
        return exchange

    def _starts_anew(self, current: Exchange, work: Work) -> bool:
        if work.marker or work.trace_id != current.trace_id:
            return True
        talk = self._first_talks.get(work.run) if work.run else work.talk
        earlier = current.by_question.get(talk.question) if talk else None
        if talk and earlier and earlier.talk and earlier.talk.exchange == talk.exchange:
            return False
        if _names_another_conversation(current, work):
            return True
        # Otherwise a new exchange starts only when the same agent runs a second time.
        last_run = current.runs.get(work.run.agent) if work.run else None
        if not (work.run and last_run and last_run.end <= work.run.start):
            return False
        return bool(work.run.agent) or (talk is not None and talk.instructions in current.by_instructions)

    def _earlier_question(self, current: Exchange, work: Work) -> Work | None:
        """The exchange's last call for another question, if this call seems to answer the next one."""
        if not (talk := work.talk) or not talk.question or talk.follows_tool:
            return None
        earlier = current.by_question.get(talk.previous) or current.by_instructions.get(talk.instructions)
        if earlier and earlier.talk and earlier.talk.exchange != talk.exchange and earlier in current.work:
            return earlier
        return None

    def _open(self, work: Work, opener: Part, asked_by: Exchange | None = None) -> Exchange:
        self.exchanges.append(exchange := Exchange(opener, work.trace_id, asked_by))
        self._current = self._current if asked_by else exchange
        return exchange


def _names_another_conversation(exchange: Exchange, work: Work) -> bool:
    return len({exchange.conversation_id, work.conversation_id} - {None}) == 2


def _customer_spoke(earlier: Work, work: Work, since: list[Work]) -> bool:
    """Whether a new question that came with no pause is the customer's.

    Within its run, or after a tool, an agent may write to its model in the user's name.
    """
    extends_history = bool(work.talk and earlier.talk and work.talk.previous == earlier.talk.question)
    used_a_tool = any(one.part.kind == "tool" and not one.part.retrieval for one in since)
    return extends_history and not (work.run and work.run is earlier.run) and not used_a_tool
