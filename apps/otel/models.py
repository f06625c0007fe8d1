from django.db import models

from apps.scores.models import Score
from apps.spaces.models import Source
from apps.turns.models import Turn


class UndecidedSample(models.Model):
    """A turn that the sample takes if no later span moves it to a conversation."""

    turn = models.OneToOneField(Turn, models.CASCADE, primary_key=True, related_name="+", db_constraint=False)

    def __str__(self) -> str:
        return f"Undecided sample of turn row {self.turn_id}"


class EvaluatedSpan(models.Model):
    """What an evaluation judges, kept until its turn is settled. See `apps.otel.evaluated_turns`."""

    score = models.OneToOneField(
        Score, models.CASCADE, primary_key=True, related_name="+", db_constraint=False
    )
    trace_id = models.CharField(max_length=32, blank=True)
    span_id = models.CharField(max_length=16, blank=True)
    # A keyed digest of `gen_ai.response.id`, as in `Part.response`.
    response = models.CharField(max_length=16, blank=True)
    check_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Span {self.span_id} of score {self.score_id}"


class Trail(models.Model):
    """Lets a late span find the earlier spans of its turn. `apps.otel.trails` has the details."""

    # A keyed hash of the source and of what the spans share, which is usually their trace id.
    id = models.UUIDField(primary_key=True)
    source = models.ForeignKey(Source, models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    expires_at = models.DateTimeField(db_index=True)
    # Encrypted. Null in the usual case: a trace whose spans are all in the one turn that is named after it.
    payload = models.BinaryField(null=True)

    def __str__(self) -> str:
        return f"Trail {self.id}"


class UnusedSpans(models.Model):
    """How many spans or log records of one instrumentation made no turn on one day."""

    class Reason(models.TextChoices):
        # No span of the trace is written in a known dialect.
        UNKNOWN = "unknown"
        # The trace has steps of a framework, and no agent, model or tool.
        NO_CALL = "no_call"
        # A log record that holds no message of a model call.
        NO_MESSAGE = "no_message"

    source = models.ForeignKey(Source, models.CASCADE, related_name="unused_spans", db_index=False)
    day = models.DateField()
    producer = models.CharField(max_length=128)
    reason = models.CharField(max_length=16, choices=Reason)
    count = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["source", "day", "producer", "reason"], name="one_unused_count")
        ]

    def __str__(self) -> str:
        return f"{self.producer} x {self.count}"
