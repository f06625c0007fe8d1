"""The shop's customers vote on answers, and an evaluator checks the prices that the sales agent quotes."""

from collections.abc import Iterator, Sequence
from random import Random

from django.db import transaction

from apps.audit.actors import system
from apps.demo.recorder import Talk
from apps.scores.intake import Given, Scoring
from apps.scores.meaning import FEEDBACK
from apps.spaces.models import Source

WRONG_PRICE = ("The checkout charged more than it told me.", "That is not the price on the page.", "")
OTHER_COMPLAINTS = ("It did not answer my question.", "I had to repeat myself.", "")


@transaction.atomic
def judge(source: Source, talks: Sequence[Talk]) -> None:
    Scoring(source.space, source, system("intake")).take([one for talk in talks for one in _scores_of(talk)])


def _scores_of(talk: Talk) -> Iterator[Given]:
    # It has dice of its own, so that scores do not change the rest of the month.
    chance, turn = Random(talk.id), talk.turns[0]
    turn_id, claims = turn["turn_id"], turn.get("claims", [])
    misquoted = any(claim["verdict"] == "mismatch" for claim in claims)
    if claims:
        label, value = ("fail", chance.uniform(0, 0.3)) if misquoted else ("pass", chance.uniform(0.8, 1))
        yield Given(f"check {turn_id}", "groundedness", round(value, 2), label, turn_id=turn_id)
    if chance.random() < (0.6 if misquoted else 0.03):
        comment = chance.choice(WRONG_PRICE if misquoted else OTHER_COMPLAINTS)
        yield Given(f"vote {turn_id}", FEEDBACK, -1, comment=comment, turn_id=turn_id)
    elif not misquoted and chance.random() < 0.3:
        yield Given(f"vote {turn_id}", FEEDBACK, 1, turn_id=turn_id)
