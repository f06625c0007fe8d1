"""Stores scores, whoever sends them: a key, a person, the SDK's feedback or an OpenTelemetry event."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from django.db import transaction
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.conversations import erased_keys
from apps.conversations.models import Conversation
from apps.conversations.selectors import Anchor, belonging_to, marked_conversations
from apps.conversations.services import ensure_conversations
from apps.core.chunks import in_chunks
from apps.core.errors import Conflict, Invalid, Problem
from apps.core.masking import mask_text
from apps.scores.grades import Allowance, clean_label, clean_name
from apps.scores.joining import join
from apps.scores.meaning import is_bad
from apps.scores.models import Comment, Score
from apps.scores.totals import Tally
from apps.spaces.models import Source, Space
from apps.turns.storage.keeping import lock_keeping

LONGEST_COMMENT = 10_000
# Far above any real scale, and small enough that a sum of values cannot overflow.
LARGEST_VALUE = 1e12


@dataclass
class Given:
    """A score as it was sent. Making one checks and masks it."""

    idempotency_key: str
    name: str
    value: float | None = None
    label: str = ""
    comment: str = ""
    # None leaves it to `meaning.is_bad`.
    bad: bool | None = None
    turn_id: str = ""
    conversation_key: UUID | None = None
    # Names the part of a turn that is judged, such as a span. The turn itself may be unknown for now.
    part: str = ""

    def __post_init__(self) -> None:
        self.name, self.label = clean_name(self.name), clean_label(self.label)
        if self.value is None and not self.label:
            raise Invalid("value", _("required without a label"))
        if self.value is not None and not abs(self.value) <= LARGEST_VALUE:
            raise Invalid("value", _("expected a number from -1e12 to 1e12"))
        if len(self.comment) > LONGEST_COMMENT:
            raise Invalid("comment", _("write at most %(most)d characters") % {"most": LONGEST_COMMENT})
        self.comment = mask_text(self.comment.strip(), {})
        if self.bad is None:
            self.bad = is_bad(self.name, self.value, self.label)


@dataclass(frozen=True)
class Taken:
    # A score of something that was erased is discarded.
    status: Literal["stored", "repeated", "discarded"]
    score: Score


def take_score(space: Space, given: Given, *, source: Source | None, actor: Actor) -> Taken:
    """Stores one score from a source's key, or from a person if `source` is None."""
    with transaction.atomic():
        [taken] = Scoring(space, source, actor).take([given])
        if isinstance(taken, Problem):
            raise taken
        if taken.status == "stored" and not source:
            _write_receipt(space, taken.score, actor)
    return taken


class Scoring:
    """Takes one sender's scores. Make it inside the transaction, before any row is locked."""

    def __init__(self, space: Space, source: Source | None, actor: Actor) -> None:
        lock_keeping(space)
        self._space, self._now = space, timezone.now()
        # A source stays the same sender when its key is rotated.
        self._sender = f"source:{source.id}" if source else f"person:{actor.id}"
        self._given_by = "" if source else actor.label
        self._keeps_text = not source or source.content_mode != "hash_only"
        self.allowance = Allowance(space, source)

    def take(self, sent: Sequence[Given]) -> list[Taken | Problem]:
        """Returns what became of each."""
        return [result for chunk in in_chunks(sent, 500) for result in self._take(chunk)]

    def _take(self, sent: Sequence[Given]) -> list[Taken | Problem]:
        scores = [self._score_of(given) for given in sent]
        known = Score.objects.select_related("grade").in_bulk([score.id for score in scores])
        erased = self._erased_among(sent)
        results: list[Taken | Problem] = []
        new: list[tuple[Score, Given]] = []
        for score, given in zip(scores, sent, strict=True):
            if first := known.get(score.id):
                same = (first.slot, first.value, first.grade.label) == (score.slot, score.value, given.label)
                other = Conflict("This idempotency key was already used for another score.")
                results.append(Taken("repeated", first) if same and first.bad == score.bad else other)
            elif erased.intersection((given.turn_id, given.conversation_key)):
                results.append(Taken("discarded", score))
            else:
                try:
                    score.grade = self.allowance.grade(given.name, given.label)
                except Invalid as problem:
                    results.append(problem)
                    continue
                known[score.id] = score
                new.append((score, given))
                results.append(Taken("stored", score))
        self._store(new)
        return results

    def _score_of(self, given: Given) -> Score:
        hashed = self._space.vault.keyed_hash
        judged = given.part or f"{given.turn_id} {given.conversation_key}"
        # Scores of one request keep their order, so that the last of a slot is the newest.
        self._now = max(timezone.now(), self._now + self._now.resolution)
        return Score(
            id=hashed("score", f"{self._sender} {given.idempotency_key}"),
            slot=hashed("score slot", f"{self._sender} {judged} {given.name}"),
            space=self._space,
            value=given.value,
            bad=bool(given.bad),
            given_by=self._given_by,
            created_at=self._now,
            conversation_id=given.conversation_key,
            sought_turn_id=given.turn_id,
        )

    def _erased_among(self, sent: Sequence[Given]) -> set[str | UUID]:
        """Returns the turn ids and conversation keys that were erased, and have not been used again."""
        space = self._space
        turn_ids = {erased_keys.turn_key(space, one.turn_id): one.turn_id for one in sent if one.turn_id}
        erased: set[str | UUID] = {turn_ids[key] for key in erased_keys.among(turn_ids)}
        for key, conversation in marked_conversations(_anchors(sent)).items():
            if conversation.erased_at and not conversation.held:
                own = belonging_to([key])
                if not (space.turns.filter(own).exists() or space.messages.filter(own).exists()):
                    erased.add(key)
        return erased

    def _store(self, new: list[tuple[Score, Given]]) -> None:
        if not new:
            return
        scores, tally = [score for score, _given in new], Tally()
        newest = {score.slot: score for score in scores}
        earlier = Score.objects.filter(slot__in=newest, replaced=False)
        for score in earlier:
            tally.add(score, times=-1)
        earlier.update(replaced=True)
        for score in scores:
            score.replaced = score is not newest[score.slot]
            tally.add(score)
        ensure_conversations(self._space, _anchors([given for _score, given in new]))
        Score.objects.bulk_create(scores)
        if self._keeps_text:
            Comment.objects.bulk_create(
                Comment.on(score, given.comment) for score, given in new if given.comment
            )
        join(self._space, scores, tally)


def _anchors(sent: Sequence[Given]) -> list[Anchor]:
    keys = (given.conversation_key for given in sent)
    return [Anchor(key, Conversation.Kind.CONVERSATION) for key in keys if key]


def _write_receipt(space: Space, score: Score, actor: Actor) -> None:
    """It leaves out the name and the label, because a receipt can never be erased."""
    key = score.conversation_id
    write_receipt(
        space.id,
        "score.given",
        kind=Receipt.Kind.QUALITY,
        actor=actor,
        target=f"conversation:{key}" if key else f"turn:{score.sought_turn_id}",
        detail={"score_id": score.id, "bad": score.bad},
        conversation_key=score.turn.conversation_id if score.turn else key,
    )
