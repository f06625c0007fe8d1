"""Decides what one source may read of one customer. Every read, and the simulation, goes through `decide`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import msgspec
from django.utils import timezone

from apps.conversations.handles import Handle
from apps.conversations.items import Event, Verify
from apps.conversations.selectors import Anchor
from apps.recall.events import Loader, Recorded
from apps.recall.grants import reads_internal_notes, rules_between, satisfies, trusts
from apps.recall.person import Person
from apps.recall.window import start_of_history
from apps.spaces.documents import RECALLED_KINDS, Policy
from apps.spaces.models import Source
from apps.spaces.vocabulary import VERIFICATIONS, Verification, above

# How long a proof lasts if it has no `valid_until`. Some agents use one conversation id for a customer for ever.
PROOF_LASTS = timedelta(hours=24)
_ENDS = ("conversation.ended", "task.ended")

Reason = Literal[
    "erased",
    "other_people",
    "too_old",
    "recording_off",
    "internal_note",
    "no_rule",
    "other_source",
    "no_text",
    "expired",
    "verification",
]


@dataclass(frozen=True)
class Ask:
    reader: Source
    subject: Handle
    # The conversation or task in which the reader is asking.
    place: Anchor | None = None
    verification: Verification = "V0"
    with_expired: bool = False


class Level(msgspec.Struct, omit_defaults=True):
    requested: str
    effective: str
    reason: str | None = None


class Verdict(msgspec.Struct, gc=False):
    event: Recorded
    # The purpose under which it is released, or else the reason why it is not.
    purpose: str | None = None
    withheld: Reason | None = None


@dataclass(frozen=True)
class Decision:
    ask: Ask
    level: Level
    # The subject, and those that were joined to it.
    handles: frozenset[Handle]
    # The newest first.
    verdicts: list[Verdict]
    # It covers the events after this.
    since: datetime
    now: datetime
    # When the reader's conversation last ended, if it has. Its id may have been used again since.
    place_ended_at: datetime | None

    @property
    def released(self) -> list[Verdict]:
        return [verdict for verdict in self.verdicts if verdict.purpose]

    @property
    def withheld(self) -> int:
        """Counts only what a higher level would release. A reader must not learn that anything else exists."""
        return sum(verdict.withheld == "verification" for verdict in self.verdicts)


def capped(requested: str, source: Source) -> Level:
    ceiling = source.verification_ceiling
    return (
        Level(requested, ceiling, "source_ceiling")
        if above(requested, ceiling)
        else Level(requested, requested)
    )


def decide(ask: Ask, policy: Policy, *, as_if_proved: bool = False, with_older: bool = False) -> Decision:
    """Only a simulation passes the options. `with_older` also lists what is too old to be released."""
    reader, now = ask.reader, timezone.now()
    since = start_of_history(reader.space, policy, now)
    loader = Loader(reader, datetime(1970, 1, 1, tzinfo=UTC) if with_older else since)

    def is_current(event: Recorded) -> bool:
        return not event.erased and event.at > since and event.arrived_at > since

    def is_believed(event: Recorded) -> bool:
        return is_current(event) and trusts(policy, reader, event.author)

    person, events = Person(ask.subject, reader), list[Recorded]()
    while keys := person.new_keys():
        events += loader.events_with(keys)
        person.join([event for event in events if event.kind == "identify" and is_believed(event)])
    events.sort(key=lambda event: (event.at, event.arrived_at, event.id.int), reverse=True)
    person.mark_own(events)
    if with_older:
        # A real read does not load the older ones, so they must not settle whose the newer ones are.
        person.mark_own([event for event in events if event.at > since])
    loader.mark_erased_under_other_handles(events)

    place = ask.place.key if ask.place else None
    end = next((event for event in events if event.kind in _ENDS and event.conversation == place), None)
    here = (event for event in events if place and place in (event.conversation, event.task))
    session = (event for event in here if event.is_own and _is_since(end, event) and is_believed(event))
    level = _level(ask, [ask.verification] if as_if_proved else _proofs(session, now))

    judge = _Judge(ask, policy, level.effective, now)
    verdicts = []
    for event in filter(_is_recallable, events):
        if event.erased:
            verdicts.append(Verdict(event, withheld="erased"))
        elif not event.is_own:
            verdicts.append(Verdict(event, withheld="other_people"))
        else:
            verdicts.append(
                judge.verdict_on(event) if is_current(event) else Verdict(event, withheld="too_old")
            )
    covered_since = max(since, loader.cut_at or since)
    return Decision(ask, level, person.handles, verdicts, covered_since, now, end.at if end else None)


def _is_since(end: Recorded | None, event: Recorded) -> bool:
    """Arriving later is enough, since a customer may write again while the agent is still ending its last answer."""
    return end is None or event.at > end.at or event.arrived_at > end.arrived_at


def _level(ask: Ask, proofs: Iterable[str]) -> Level:
    """The least of what was asked for, what was proved and the reader's ceiling. `no_customer` needs no proof."""
    level = capped(ask.verification, ask.reader)
    if ask.verification == "no_customer":
        return Level(ask.verification, "V0", level.reason) if level.reason else level
    if level.effective == "V0":
        return level
    proved = max(proofs, key=VERIFICATIONS.index, default="V0")
    return Level(ask.verification, proved, "not_proven") if above(level.effective, proved) else level


def _is_recallable(event: Recorded) -> bool:
    """Intake of spans makes `customer.seen` only to say who the customer is."""
    return event.kind in RECALLED_KINDS and getattr(event.item, "canonical_type", None) != "customer.seen"


def _proofs(session: Iterable[Recorded], now: datetime) -> Iterator[str]:
    """Each is worth no more than its source's ceiling, which may have been lowered since."""
    for event in session:
        item, until = event.item, event.at + PROOF_LASTS
        if isinstance(item, Verify) and now < _aware(item.valid_until or until):
            yield capped(item.level, event.author).effective
        elif isinstance(item, Event) and item.verification_hint not in (None, "no_customer") and now < until:
            yield capped(item.verification_hint, event.author).effective


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


class _Judge:
    """Applies the policy to events that are the customer's own and recent."""

    def __init__(self, ask: Ask, policy: Policy, level: str, now: datetime) -> None:
        self._ask, self._policy, self._level, self._now = ask, policy, level, now
        self._is_on = "turns" in ask.reader.space.features
        self._reads_notes = reads_internal_notes(ask.reader)
        self._rulings: dict[tuple[int, str], tuple[str | None, Reason | None]] = {}

    def verdict_on(self, event: Recorded) -> Verdict:
        if not self._is_on:
            return Verdict(event, withheld="recording_off")
        if (case := (event.author.id.int, event.kind)) not in self._rulings:
            self._rulings[case] = self._apply_rules(event.author, event.kind)
        purpose, reason = self._rulings[case]
        if isinstance(item := event.item, Event):
            if item.visibility == "internal" and not self._reads_notes:
                return Verdict(event, withheld="internal_note")
            if purpose or reason == "verification":
                if item.kind == "message" and not item.text:
                    return Verdict(event, withheld="no_text")
                if item.valid_until and _aware(item.valid_until) <= self._now and not self._ask.with_expired:
                    return Verdict(event, withheld="expired")
        return Verdict(event, purpose, reason)

    def _apply_rules(self, author: Source, kind: str) -> tuple[str | None, Reason | None]:
        reader = self._ask.reader
        if not (rules := rules_between(self._policy, reader, author, kind)):
            return None, "other_source" if rules_between(self._policy, reader, reader, kind) else "no_rule"
        met = next((rule for rule in rules if satisfies(self._level, rule.min_verification)), None)
        return (met.purpose, None) if met else (None, "verification")
