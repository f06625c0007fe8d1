"""Sends each day's conversations through the real intake."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from random import Random

import msgspec
from django.core.management import CommandError
from django.db import transaction

from apps.audit.actors import system
from apps.audit.uses import note_use
from apps.conversations.intake import MAX_ITEMS, take_batch
from apps.core.chunks import in_chunks
from apps.demo import agents, scores
from apps.demo.company import SANDBOX, SENDERS, SLUG, Company
from apps.demo.recorder import Talk
from apps.otel.intake import take_spans
from apps.spaces.models import Key, Source
from apps.turns.ingest.enrichment import with_details
from apps.turns.ingest.intake import MAX_TURNS, take_turns
from apps.turns.ingest.revising import lock_turns, revise_turns
from apps.turns.records.details import Detail, DetailScreen
from apps.turns.storage.rewriting import Rewrite

# Each sender's script, and its conversations on a usual day.
SCRIPTS: dict[str, tuple[Callable[[Talk, int], None], int]] = {
    "sales": (agents.sell, 34),
    "orders": (agents.track_order, 24),
    "voice": (agents.answer_call, 12),
    "billing": (agents.send_invoice, 6),
}
QUESTIONS_A_DAY = 9
LONGEST_TALK = timedelta(minutes=5)


class Traffic:
    def __init__(self, company: Company) -> None:
        self.company, self.chance = company, Random(7)

    def send_day(self, start: datetime, end: datetime, ago: int) -> None:
        share = max((end - start) / timedelta(days=1), 0.2)
        load = share * (0.65 if start.weekday() >= 5 else 1) * (1.15 - ago / 100)

        def talks(sender: str, usual: int) -> list[Talk]:
            count = round(usual * load * self.chance.uniform(0.85, 1.15))
            moments = sorted(start + (end - start) * self.chance.triangular(0, 1, 0.65) for _ in range(count))
            return [self.talk(sender, min(at, end - LONGEST_TALK)) for at in moments]

        plan = [(SLUG, sender, *script) for sender, script in SCRIPTS.items()]
        for slug, sender, script, usual in plan + [(SANDBOX, "sales", agents.sell, 5)] * (ago < 7):
            started = talks(sender, usual)
            for talk in started:
                script(talk, ago)
            self.send(sender, started, slug)
            if sender in ("sales", "orders"):
                scores.judge(self.company.key(sender, slug).source, started)
        spans = [span for talk in talks("faq", QUESTIONS_A_DAY) for span in agents.answer_question(talk)]
        _expect_no(take_spans(self._use_key("faq").source, spans).problems)

    def _use_key(self, sender: str, slug: str = SLUG) -> Key:
        """Notes the use as the gate would, or the console would report that the key is idle."""
        key = self.company.key(sender, slug)
        note_use(key)
        return key

    def talk(self, sender: str, at: datetime, phone: str = "") -> Talk:
        """Starts a conversation with a customer whose phone number or address is reserved for fiction."""
        channel, number = SENDERS[sender].channel, self.chance.randrange(100)
        if channel in ("whatsapp", "voice"):
            area = self.chance.choice((212, 312, 415, 617))
            handle = {"type": "phone_e164", "value": phone or f"+1{area}55501{number:02}"}
        else:
            handle = {"type": "email", "value": f"customer{self.chance.randrange(900)}@example.com"}
        return Talk(self.chance, at, channel, SENDERS[sender].mode, handle)

    def send(self, sender: str, talks: Sequence[Talk], slug: str = SLUG) -> None:
        key = self._use_key(sender, slug)
        for items in in_chunks([item for talk in talks for item in talk.messages], MAX_ITEMS):
            _expect_no(take_batch(key, msgspec.json.encode({"items": items})).errors)
        for turns in in_chunks([turn for talk in talks for turn in talk.turns], MAX_TURNS):
            _expect_no(take_turns(key.source, msgspec.json.encode({"turns": turns})).errors)
        if details := {turn_id: spans for talk in talks for turn_id, spans in talk.details.items()}:
            _add_details(key.source, details)


@transaction.atomic
def _add_details(source: Source, details: dict[str, list[Detail]]) -> None:
    """As intake does with spans that carry the id of a recorded turn."""
    screen = DetailScreen(source.space.recording, source.id)
    rewrites = [
        Rewrite(turn, new)
        for turn in lock_turns(source.space, details)
        if (new := with_details(source, turn, filter(None, map(screen.keep, details[turn.turn_id]))))
    ]
    revise_turns(source.space, rewrites, cause="late_spans", actor=system("intake"))


def _expect_no(refusals: object) -> None:
    if refusals:
        raise CommandError(f"Intake refused some of the demo's own data: {refusals}")
