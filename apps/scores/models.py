from uuid import UUID

from django.db import models
from django.db.models import Q

from apps.conversations.models import Conversation
from apps.core.crypto.vault import vault_of
from apps.core.damage import Damaged, naming
from apps.core.db.fields import CodePointCharField
from apps.spaces.models import Source, Space
from apps.turns.models import UNCHECKED, Cohort, Turn

# In `DailyScore`, stands for the scores that have no turn yet, and so no cohort.
NO_COHORT = 0


class Grade(models.Model):
    """A name and a label that one sender uses, stored once. See `grades`."""

    space = models.ForeignKey(Space, models.PROTECT, related_name="grades")
    # Null for people, who all share one allowance.
    source = models.ForeignKey(Source, models.PROTECT, null=True, related_name="+")
    name = models.CharField(max_length=64)
    label = models.CharField(max_length=64, blank=True)
    last_used_on = models.DateField()

    def __str__(self) -> str:
        return f"{self.name}: {self.label}" if self.label else self.name


class Score(models.Model):
    """One judgement of a turn, or of a whole conversation. It is deleted with what it judges."""

    # A keyed hash of the sender and their idempotency key.
    id = models.UUIDField(primary_key=True)
    space = models.ForeignKey(Space, models.DO_NOTHING, related_name="scores", **UNCHECKED)
    grade = models.ForeignKey(Grade, models.DO_NOTHING, related_name="scores", **UNCHECKED)
    value = models.FloatField(null=True)
    bad = models.BooleanField()
    # The person who gave it. For a key this is empty, and the grade names the source.
    given_by = models.CharField(max_length=320, blank=True)
    created_at = models.DateTimeField()
    # A keyed hash of the sender, the name and what is judged. Only the newest score of a slot counts.
    slot = models.UUIDField()
    replaced = models.BooleanField(default=False)

    # Set only when the whole conversation is judged.
    conversation = models.ForeignKey(
        Conversation, models.CASCADE, null=True, related_name="scores", **UNCHECKED
    )
    # The id of the turn that is judged. `turn` is null until that turn has arrived.
    sought_turn_id = CodePointCharField(max_length=64, blank=True)
    turn = models.ForeignKey(Turn, models.CASCADE, null=True, related_name="scores", **UNCHECKED)
    # Whose daily total counts it: the turn's cohort, or that of the conversation's last turn.
    cohort = models.ForeignKey(Cohort, models.DO_NOTHING, null=True, related_name="+", **UNCHECKED)
    # When `joining` next looks for its turn. Null once that is settled.
    check_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["space", "created_at", "id"], name="score_by_time"),
            models.Index(fields=["grade", "bad", "created_at"], name="score_by_grade"),
            models.Index(fields=["grade", "value"], name="score_by_value"),
            models.Index(fields=["slot"], name="score_by_slot"),
            models.Index(fields=["turn"], name="score_by_turn"),
            models.Index(fields=["conversation"], name="score_by_conversation"),
            models.Index(fields=["sought_turn_id"], name="score_by_sought_turn"),
            models.Index(fields=["check_at"], condition=Q(check_at__isnull=False), name="score_to_check"),
        ]

    def __str__(self) -> str:
        return str(self.id)

    @property
    def is_waiting(self) -> bool:
        return not (self.turn_id or self.conversation_id)

    @property
    def readable_comment(self) -> str:
        """A score that waits for its turn shows no comment: that turn may be erased, or may keep no text."""
        if self.is_waiting or not hasattr(self, "comment"):
            return ""
        try:
            with naming(self.comment):
                place = Comment.place_of(self.id)
                return vault_of(self.space_id).decrypt(self.comment.payload, place).decode()
        except Damaged as damage:
            return damage.detail


class Comment(models.Model):
    """The text that came with a score. It is apart, so that lists and counts never read it."""

    score = models.OneToOneField(
        Score, models.CASCADE, primary_key=True, related_name="comment", db_constraint=False
    )
    payload = models.BinaryField()

    def __str__(self) -> str:
        return str(self.score_id)

    @staticmethod
    def place_of(score_id: UUID) -> str:
        return f"score-comment:{score_id}"

    @classmethod
    def on(cls, score: Score, text: str) -> "Comment":
        payload = vault_of(score.space_id).encrypt(text.encode(), cls.place_of(score.id))
        return cls(score_id=score.id, payload=payload)


class DailyScore(models.Model):
    """The scores that were given on one UTC day, summed up.

    Bad turns are kept longer than good ones, so a chart of the stored scores would make every old build look bad.
    """

    grade = models.ForeignKey(Grade, models.CASCADE, related_name="daily_scores", **UNCHECKED)
    cohort = models.ForeignKey(Cohort, models.DO_NOTHING, related_name="+", **UNCHECKED)
    day = models.DateField()
    scores = models.BigIntegerField()
    bad = models.BigIntegerField()
    # How many of them had a value, and the sum of those values.
    valued = models.BigIntegerField()
    value_sum = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["grade", "day", "cohort"], name="one_score_sum_a_day")]

    def __str__(self) -> str:
        return f"{self.scores} scores on {self.day}"
