"""Intake writes these tables in bulk, so their keys have no database constraint to check row by row.

The space's content lock does that work: nothing is deleted while anything is being added.
"""

import json
from copy import copy
from typing import Any
from uuid import uuid4

from django.db import models
from django.db.models import Q
from django.db.models.fields.related_descriptors import ForwardManyToOneDescriptor
from django.utils.translation import gettext_lazy as _

from apps.conversations.models import Conversation
from apps.core.db.fields import CodePointCharField, EncryptedTextField
from apps.spaces.models import Source, Space

UNCHECKED: dict[str, Any] = {"db_constraint": False, "db_index": False}
# The columns that a summary lacks. A turn in one has each as `own_agent` and so on.
OWN_FACTS = ("agent", "model", "build_hash", "build")


class Cohort(models.Model):
    """Everything that many turns have in common, stored once.

    Filters, blockers and totals are worked out on these few rows, so one index on `Turn` serves them all.
    The id is a hash of the facts. A cohort names nobody and outlives its turns.
    """

    id = models.BigIntegerField(primary_key=True)
    space = models.ForeignKey(Space, models.PROTECT, related_name="cohorts")
    source = models.ForeignKey(Source, models.PROTECT, related_name="cohorts")
    agent = models.CharField(max_length=256)
    kind = models.CharField(max_length=16)
    content_mode = models.CharField(max_length=16)
    fidelity = models.CharField(max_length=16)
    completeness = models.CharField(max_length=16)
    # Each flag, and each pin that is set, between commas: ",error,handoff,".
    flag_set = models.CharField(max_length=256)
    pin_set = models.CharField(max_length=128)
    # The model pin, or else the first model that was called.
    model = models.CharField(max_length=256, blank=True)
    reports_cost = models.BooleanField()
    # Its turns were opened inside other turns. Sub-turns stored before 0.3.0 are in cohorts without this.
    is_sub_turn = models.BooleanField(db_default=False)
    # Empty in a cohort that only sums others up. See `storage.variety`.
    build_hash = models.CharField(max_length=64)
    # The canonical JSON that `build_hash` is the hash of.
    build = models.TextField()
    # The day on which its first turn arrived. Null before 0.3.0.
    first_day = models.DateField(null=True)

    class Meta:
        indexes = [models.Index(fields=["source", "first_day"], name="cohort_by_first_day")]

    def __str__(self) -> str:
        return f"{self.agent} ({self.build_hash[:8]})"

    @property
    def flags(self) -> list[str]:
        return [flag for flag in self.flag_set.split(",") if flag]

    @property
    def pins(self) -> dict[str, Any]:
        return json.loads(self.build)

    def with_facts(self, own: dict[str, str]) -> "Cohort":
        """Returns a copy of a summary that has one turn's own names and build. It must never be saved."""
        if self.build_hash or not own:
            return self
        shown = copy(self)
        vars(shown).update(own)
        return shown


class _OwnCohort(ForwardManyToOneDescriptor):
    """Gives a row that is in a summary its own facts, so that no reader of `row.cohort` sees the summary's."""

    def __get__(self, instance: Any, cls: Any = None) -> Any:
        cohort: Any = super().__get__(instance, cls)
        if instance is not None and not cohort.build_hash:
            cohort = cohort.with_facts(instance.own_facts)
            self.field.set_cached_value(instance, cohort)
        return cohort


class Turn(models.Model):
    """The facts that lists and retention need. What the turn said is in its `TurnBody`."""

    class KeptReason(models.TextChoices):
        FLAG = "flag", _("It was flagged")
        SAMPLE = "sample", _("Its conversation is in the sample")
        PROMOTION = "promotion", _("It was promoted")
        SCENARIO = "scenario", _("It is part of a scenario")
        FAMILY = "family", _("Its outer turn or a sub-turn is kept")

    space = models.ForeignKey(Space, models.DO_NOTHING, related_name="turns", **UNCHECKED)
    cohort = models.ForeignKey(Cohort, models.DO_NOTHING, related_name="turns", **UNCHECKED)
    conversation = models.ForeignKey(Conversation, models.DO_NOTHING, related_name="turns", **UNCHECKED)
    # Set only when the record names both a conversation and a task.
    task = models.ForeignKey(Conversation, models.DO_NOTHING, null=True, related_name="+", **UNCHECKED)
    turn_id = CodePointCharField(max_length=64)
    parent_turn_id = CodePointCharField(max_length=64, blank=True)
    started_at = models.DateTimeField()
    arrived_at = models.DateTimeField()

    # These are set only when its cohort is a summary, which lacks them. See `storage.variety`.
    own_agent = models.CharField(max_length=256, blank=True, db_default="")
    own_model = models.CharField(max_length=256, blank=True, db_default="")
    own_build_hash = models.CharField(max_length=64, blank=True, db_default="")
    own_build = models.TextField(blank=True, db_default="")

    # Null where the record does not say: unknown is not zero.
    latency_ms = models.BigIntegerField(null=True)
    tokens_in = models.BigIntegerField(null=True)
    tokens_cached = models.BigIntegerField(null=True)
    tokens_out = models.BigIntegerField(null=True)
    cost_micro_usd = models.BigIntegerField(null=True)
    # Its tokens by model, as JSON (`records.usage`). Empty for a turn that was stored before 0.3.0.
    usage = models.TextField(blank=True, db_default="")
    tool_calls = models.SmallIntegerField()
    model_calls = models.SmallIntegerField()

    # When it entered the kept tier. This never changes.
    kept_at = models.DateTimeField(null=True)
    # What `kept_days` counts from: `kept_at`, or the last promotion.
    kept_since = models.DateTimeField(null=True)
    kept_reason = models.CharField(max_length=16, choices=KeptReason, blank=True)
    # What `complaint_days` counts from: its last promotion as a complaint.
    complaint_at = models.DateTimeField(null=True)
    # What `scenario_days` counts from.
    last_run_at = models.DateTimeField(null=True)
    # Its tool arguments are withheld from readers until the `pii_model` pass has seen them.
    awaits_second_pass = models.BooleanField()
    # Set once it is kept, and covers every other column. Update kept turns only through `storage.macs`.
    mac = models.UUIDField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["space", "turn_id"], name="one_turn_an_id")]
        indexes = [
            models.Index(fields=["space", "started_at", "id"], name="turn_by_time"),
            models.Index(
                fields=["space", "started_at", "id"],
                condition=Q(kept_since__isnull=False),
                name="kept_turn_by_time",
            ),
            models.Index(fields=["cohort", "started_at"], name="turn_by_cohort"),
            *(
                models.Index(
                    fields=["cohort", f"own_{name}", "started_at"],
                    condition=Q(own_build__gt=""),
                    name=f"turn_by_own_{name}",
                )
                for name in ("agent", "model", "build_hash")
            ),
            models.Index(
                fields=["space", "id"], condition=Q(awaits_second_pass=True), name="awaiting_second_pass"
            ),
            models.Index(fields=["conversation"], name="turn_by_conversation"),
            models.Index(fields=["task"], condition=Q(task__isnull=False), name="turn_by_task"),
            models.Index(
                fields=["space", "parent_turn_id"], condition=Q(parent_turn_id__gt=""), name="sub_turns"
            ),
            models.Index(
                fields=["space", "arrived_at"], condition=Q(kept_since=None), name="short_turn_by_age"
            ),
            models.Index(
                fields=["space", "kept_since"], condition=Q(kept_since__isnull=False), name="kept_turn_by_age"
            ),
            # With this, a search for what has expired does not pass over years of complaints.
            models.Index(
                fields=["space", "complaint_at", "kept_since"],
                condition=Q(kept_since__isnull=False),
                name="kept_turn_by_complaint",
            ),
        ]

    def __str__(self) -> str:
        return self.turn_id

    @property
    def own_facts(self) -> dict[str, str]:
        return {name: getattr(self, f"own_{name}") for name in OWN_FACTS} if self.own_build else {}

    @property
    def tier(self) -> str:
        return "kept" if self.kept_at else "short"


class TurnBody(models.Model):
    """The encrypted record, apart from its values so that a page opens without them."""

    turn = models.OneToOneField(
        Turn, models.CASCADE, primary_key=True, related_name="body", db_constraint=False
    )
    frame = models.BinaryField()
    contents = models.BinaryField(null=True)

    def __str__(self) -> str:
        return f"Body of turn row {self.turn_id}"


class IndexEntry(models.Model):
    """A kept turn as its day's seal counts it, frozen at the moment it was kept."""

    row = models.OneToOneField(
        Turn, models.CASCADE, primary_key=True, related_name="index_entry", db_constraint=False
    )
    space = models.ForeignKey(Space, models.DO_NOTHING, related_name="index_entries", **UNCHECKED)
    cohort = models.ForeignKey(Cohort, models.DO_NOTHING, related_name="+", **UNCHECKED)
    day = models.DateField()
    turn_id = CodePointCharField(max_length=64)
    started_at = models.DateTimeField()
    kept_at = models.DateTimeField()
    digest = models.BinaryField()
    record_digest = models.BinaryField()
    # As on a turn, these are set only when its cohort is a summary.
    own_agent = models.CharField(max_length=256, blank=True, db_default="")
    own_build_hash = models.CharField(max_length=64, blank=True, db_default="")

    class Meta:
        indexes = [models.Index(fields=["space", "day", "turn_id"], name="index_by_day")]

    def __str__(self) -> str:
        return f"{self.turn_id} on {self.day}"

    @property
    def own_facts(self) -> dict[str, str]:
        return {"agent": self.own_agent, "build_hash": self.own_build_hash} if self.own_build_hash else {}


for _model in (Turn, IndexEntry):
    _model.cohort = _OwnCohort(_model.cohort.field)  # type: ignore[assignment]


class UngroupedTurn(models.Model):
    """A turn that failed, or that changed after failing, and that the job of `apps.problems` has yet to read."""

    turn = models.OneToOneField(Turn, models.CASCADE, primary_key=True, related_name="+", db_constraint=False)
    space = models.ForeignKey(Space, models.DO_NOTHING, related_name="+", **UNCHECKED)

    def __str__(self) -> str:
        return f"Turn row {self.turn_id} awaits grouping"


class Promotion(models.Model):
    """One request to keep a conversation, or some of its turns. It goes when the conversation does."""

    class Reason(models.TextChoices):
        COMPLAINT = "complaint", _("Complaint")
        BUG_REPORT = "bug_report", _("Bug report")
        REVIEW = "review", _("Quality review")
        OTHER = "other", _("Other")

    id = models.UUIDField(primary_key=True, default=uuid4)
    space = models.ForeignKey(Space, models.PROTECT, related_name="promotions", db_index=False)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="promotions")
    # False when only named turns were promoted.
    whole = models.BooleanField()
    turns = models.PositiveIntegerField()
    reason = models.CharField(max_length=16, choices=Reason)
    note = EncryptedTextField(blank=True)
    ticket = EncryptedTextField(blank=True)
    ticket_key = models.UUIDField(null=True)
    actor_label = models.CharField(max_length=320)
    created_at = models.DateTimeField()
    # A later promotion of the whole conversation restarted the clock.
    renewed = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["space", "created_at", "id"], name="promotion_by_time"),
            models.Index(fields=["space", "ticket_key"], name="promotion_by_ticket"),
        ]

    def __str__(self) -> str:
        return f"Promotion of {self.conversation_id}"


class TimedSums(models.Model):
    """Sums over a cohort's turns that started in one part of one UTC day. See `measurement.settling`."""

    day = models.DateField()
    # The minute of the day that is in the middle of that part. Rows from before 0.3.0 cover the whole day.
    minute = models.SmallIntegerField(db_default=720)

    class Meta:
        abstract = True


class TurnSums(TimedSums):
    turns = models.BigIntegerField()
    tool_calls = models.BigIntegerField()
    model_calls = models.BigIntegerField()
    failed_calls = models.BigIntegerField()
    cost_micro_usd = models.BigIntegerField()
    latency_ms = models.BigIntegerField()
    # Turns by latency, up to and including that many milliseconds. A turn with no latency is in none.
    within_250 = models.BigIntegerField()
    within_500 = models.BigIntegerField()
    within_1000 = models.BigIntegerField()
    within_2000 = models.BigIntegerField()
    within_4000 = models.BigIntegerField()
    within_8000 = models.BigIntegerField()
    within_16000 = models.BigIntegerField()
    within_32000 = models.BigIntegerField()
    slower = models.BigIntegerField()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.turns} turns on {self.day}"


class TokenSums(TimedSums):
    """The model calls that reported tokens, by model, since each has its own price."""

    model = models.CharField(max_length=256, blank=True)
    # Each of these calls had a longer input than this. Some models charge more for long inputs.
    input_over = models.IntegerField(db_default=0)
    calls = models.BigIntegerField()
    tokens_in = models.BigIntegerField()
    tokens_cached = models.BigIntegerField()
    tokens_cache_write = models.BigIntegerField(db_default=0)
    tokens_out = models.BigIntegerField()

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return f"{self.model} on {self.day}"


class DailyTotal(TurnSums):
    """The rows of a cohort and a day add up to every turn that was accepted, counted once."""

    cohort = models.ForeignKey(Cohort, models.DO_NOTHING, related_name="daily_totals", **UNCHECKED)
    # Intake wrote it, for five minutes of the day, and it has not been settled. It may be negative.
    pending = models.BooleanField(db_default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["cohort", "day", "minute", "pending"], name="one_total_a_part")
        ]
        indexes = [models.Index(fields=["day"], condition=Q(pending=True), name="pending_totals")]


class DailyTokens(TokenSums):
    cohort = models.ForeignKey(Cohort, models.DO_NOTHING, related_name="daily_tokens", **UNCHECKED)
    pending = models.BooleanField(db_default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["cohort", "day", "minute", "pending", "model", "input_over"],
                name="one_token_count_a_part",
            )
        ]
        indexes = [models.Index(fields=["day"], condition=Q(pending=True), name="pending_tokens")]


class RecentTotal(TurnSums):
    """The settled totals of the last days again, five minutes to a row, for alerts and short periods."""

    cohort = models.ForeignKey(Cohort, models.DO_NOTHING, related_name="+", **UNCHECKED)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cohort", "day", "minute"], name="one_total_a_slot")]
        indexes = [models.Index(fields=["day", "minute"], name="recent_totals_by_time")]


class RecentTokens(TokenSums):
    cohort = models.ForeignKey(Cohort, models.DO_NOTHING, related_name="+", **UNCHECKED)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["cohort", "day", "minute", "model", "input_over"], name="one_token_count_a_slot"
            )
        ]
        indexes = [models.Index(fields=["day", "minute"], name="recent_tokens_by_time")]


class DailyOmission(models.Model):
    """How many of a cohort's turns were trimmed or re-dated in one way on one day, for the check-up."""

    cohort = models.ForeignKey(Cohort, models.DO_NOTHING, related_name="daily_omissions", **UNCHECKED)
    day = models.DateField()
    # A path of the record's schema, which never holds a sender's text.
    field = models.CharField(max_length=128)
    reason = models.CharField(max_length=16)
    turns = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["cohort", "day", "field", "reason"], name="one_omission_count_a_day"
            )
        ]

    def __str__(self) -> str:
        return f"{self.field} on {self.day}"
