"""Groups of failures. No error's text is stored here: a page reads it from one of the problem's turns."""

from typing import Any
from uuid import uuid4

from django.db import models

from apps.spaces.models import Source, Space
from apps.turns.models import UNCHECKED, Cohort, Turn


class Problem(models.Model):
    """The failures of one agent's tool or model that have the same kind of error. It goes with its last turn."""

    class Kind(models.TextChoices):
        TOOL = "tool"
        MODEL = "model"
        # The agent raised an error outside any call.
        AGENT = "agent"
        # Whatever fails in a source that has too many problems already. It has no agent and no name.
        OTHER = "other"

    class Reason(models.TextChoices):
        ONE = "one"
        UNKNOWN = "unknown"
        # Whatever else goes wrong with a tool that has too many problems already.
        VARIOUS = "various"

    id = models.UUIDField(primary_key=True, default=uuid4)
    # A keyed hash of the source, the agent, the tool and the kind of error. It must not leave this row: alerts and
    # logs outlive an erasure, and with a copy the key's holder could confirm the error's words.
    signature_key = models.UUIDField(unique=True)
    space = models.ForeignKey(Space, models.PROTECT, related_name="problems")
    source = models.ForeignKey(Source, models.PROTECT, related_name="problems")
    agent = models.CharField(max_length=256, blank=True)
    kind = models.CharField(max_length=8, choices=Kind)
    # The tool's or the model's.
    name = models.CharField(max_length=256, blank=True)
    timed_out = models.BooleanField()
    reason = models.CharField(max_length=8, choices=Reason)

    # These three describe its first turn, and stay after that turn has gone. The cohort gives the build.
    first_seen_at = models.DateTimeField()
    first_arrived_at = models.DateTimeField()
    cohort = models.ForeignKey(Cohort, models.SET_NULL, null=True, related_name="+", db_constraint=False)

    # The rest is worked out from its occurrences, so that no page has to count them. See `counting`.
    last_seen_at = models.DateTimeField()
    turns = models.BigIntegerField(default=0)
    conversations = models.BigIntegerField(default=0)
    # Pairs of an `Occurrence.hour` and its number of turns, for the last weeks.
    hours = models.JSONField(default=list)
    # How often its occurrences have changed, and how many of those changes the counts include.
    changes = models.BigIntegerField(default=0)
    counted_changes = models.BigIntegerField(default=0)
    counted_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Problem {self.id}"

    @property
    def first_pins(self) -> dict[str, Any]:
        return self.cohort.pins if self.cohort else {}


class Occurrence(models.Model):
    """A turn that had a problem, however many of its calls did."""

    problem = models.ForeignKey(Problem, models.DO_NOTHING, related_name="occurrences", **UNCHECKED)
    turn = models.ForeignKey(Turn, models.CASCADE, related_name="+", **UNCHECKED)
    # The rest repeats the turn's own columns, so that an index alone can list and count a problem's turns.
    conversation_key = models.UUIDField()
    started_at = models.DateTimeField()
    # Whole hours from the epoch to `started_at`.
    hour = models.IntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["turn", "problem"], name="one_occurrence_a_turn")]
        indexes = [
            models.Index(fields=["problem", "started_at", "id"], name="occurrence_by_time"),
            models.Index(fields=["problem", "conversation_key", "hour"], name="occurrence_to_count"),
        ]

    def __str__(self) -> str:
        return f"{self.problem_id} in turn row {self.turn_id}"
