from typing import Any
from uuid import uuid4

import msgspec
from django.db import models
from django.utils import timezone
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from apps.core.db.fields import EncryptedTextField
from apps.replay.assertions import Assertion, load_assertions
from apps.spaces.models import Source, Space
from apps.turns.models import Cohort, Turn
from apps.turns.records.record import Build


class Verdict(models.TextChoices):
    """From best to worst."""

    PASS = "pass", _("Pass")
    FLAKY = "flaky", _("Flaky")
    INFRASTRUCTURE_ERROR = "infrastructure_error", _("Could not run")
    PIN_MISMATCH = "pin_mismatch", _("Pin mismatch")
    REGRESSION = "regression", _("Regression")


class Scenario(models.Model):
    """Recorded turns, and what must stay true when they are played again."""

    class Status(models.TextChoices):
        ACTIVE = "active", _("Active")
        RETIRED = "retired", _("Retired")

    class Origin(models.TextChoices):
        MANUAL = "manual", _("Chosen turns")
        REPORT = "report", _("A report")

    id = models.UUIDField(primary_key=True, default=uuid4)
    space = models.ForeignKey(Space, models.PROTECT, related_name="scenarios", db_index=False)
    name = EncryptedTextField()
    stored_assertions = EncryptedTextField()
    origin = models.CharField(max_length=16, choices=Origin)
    status = models.CharField(max_length=16, choices=Status, default=Status.ACTIVE)
    version = models.PositiveIntegerField(default=1)
    # It was made from a complaint, and no assertion that `niadra replay` can check fails on the recorded turns.
    misses_complaint = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["space", "status", "created_at"], name="scenario_by_time")]

    def __str__(self) -> str:
        return f"Scenario {self.id}"

    @cached_property
    def assertions(self) -> list[Assertion]:
        return load_assertions(self.stored_assertions)

    @property
    def turn_ids(self) -> list[str]:
        return [step.turn_id for step in self.steps.all()]


class Revision(models.Model):
    """The assertions of an earlier version of a scenario, kept because a run was judged by them."""

    scenario = models.ForeignKey(Scenario, models.CASCADE, related_name="revisions", db_index=False)
    version = models.PositiveIntegerField()
    stored_assertions = EncryptedTextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scenario", "version"], name="one_revision_a_version")]

    def __str__(self) -> str:
        return f"Version {self.version} of scenario {self.scenario_id}"

    @cached_property
    def assertions(self) -> list[Assertion]:
        return load_assertions(self.stored_assertions)


class Step(models.Model):
    """A turn's place in a scenario. It holds plain ids, so a deleted turn leaves a gap that shows."""

    scenario = models.ForeignKey(Scenario, models.CASCADE, related_name="steps", db_index=False)
    position = models.PositiveSmallIntegerField()
    turn_id = models.CharField(max_length=64)
    # Keeps a later turn that reuses the id from filling the gap.
    turn_row = models.BigIntegerField()

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["scenario", "position"], name="one_turn_a_step")]

    def __str__(self) -> str:
        return f"{self.position}. {self.turn_id}"


class Run(models.Model):
    """One report from a runner, over one scenario or several."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    space = models.ForeignKey(Space, models.PROTECT, related_name="runs")
    # Text, because PostgreSQL's JSON cannot hold every string that a pin can.
    build_json = models.TextField()
    mode = models.CharField(max_length=32)
    vary = models.JSONField()
    verdict = models.CharField(max_length=32, choices=Verdict)
    reported_by = models.CharField(max_length=320)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Run {self.id}"

    @cached_property
    def build(self) -> Build:
        return msgspec.json.decode(self.build_json, type=Build)

    @property
    def pins(self) -> dict[str, Any]:
        return msgspec.to_builtins(self.build.pins)


class Judgement(models.Model):
    """How one scenario did in one run. It holds counts only, and outlives the turns."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="judgements")
    scenario = models.ForeignKey(Scenario, models.CASCADE, related_name="judgements", db_index=False)
    # Counts the scenario's runs from 1.
    number = models.PositiveIntegerField()
    scenario_version = models.PositiveIntegerField()
    # Null when the run was compared with the recording.
    baseline = models.ForeignKey("self", models.RESTRICT, null=True, related_name="+", db_index=False)
    verdict = models.CharField(max_length=32, choices=Verdict)
    completed = models.PositiveIntegerField()
    infrastructure_errors = models.PositiveIntegerField()
    pin_mismatches = models.PositiveIntegerField()
    divergent_executions = models.PositiveIntegerField()
    needs_paraphrase = models.BooleanField()
    # A list of `verdicts.AssertionStats`, as the API serves it.
    assertions = models.JSONField()
    # A list of `verdicts.TurnStats`. It is empty for a run that version 0.2.0 or earlier judged.
    turns = models.JSONField(default=list)
    # Whether later runs may be compared with it.
    is_baseline = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scenario", "number"], name="one_judgement_a_number")]

    def __str__(self) -> str:
        return f"{self.verdict} in run {self.number}"


class RunNote(models.Model):
    """What a runner said of one turn's errors and failures. It may quote the turn, so it goes with it."""

    judgement = models.ForeignKey(Judgement, models.CASCADE, related_name="notes")
    turn = models.ForeignKey(Turn, models.CASCADE, related_name="+", db_constraint=False)
    payload = models.BinaryField()

    def __str__(self) -> str:
        return f"Note on turn row {self.turn_id}"


class Stint(models.Model):
    """A stretch of time in which an agent kept recording turns with one build. It outlives the turns."""

    source = models.ForeignKey(Source, models.PROTECT, related_name="+", db_index=False)
    agent = models.CharField(max_length=256)
    build_hash = models.CharField(max_length=64)
    # Any cohort of that build, for its pins.
    cohort = models.ForeignKey(Cohort, models.PROTECT, related_name="+")
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    # When a build that ran beside this one, and outlasted it, recorded its next turn.
    succeeded_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [models.Index(fields=["source", "agent", "last_at"], name="stint_by_agent")]

    def __str__(self) -> str:
        return f"{self.agent} on {self.build_hash[:8]}"


class Switch(models.Model):
    """An agent going from one build to another, as worked out from its stints."""

    space = models.ForeignKey(Space, models.PROTECT, related_name="switches", db_index=False)
    source = models.ForeignKey(Source, models.PROTECT, related_name="+", db_index=False)
    agent = models.CharField(max_length=256)
    at = models.DateTimeField()
    # Null for the agent's first build.
    before = models.ForeignKey(Cohort, models.PROTECT, null=True, related_name="+")
    after = models.ForeignKey(Cohort, models.PROTECT, related_name="+")

    class Meta:
        indexes = [
            models.Index(fields=["space", "at"], name="switch_by_time"),
            models.Index(fields=["source", "agent", "at"], name="switch_by_agent"),
        ]

    def __str__(self) -> str:
        return f"{self.agent} at {self.at}"


class BuildScan(models.Model):
    """How far, by row id, turns have been read into stints. There is one row."""

    read_through = models.BigIntegerField(default=0)
    # Rows can commit out of order, so the job reads again from where it stood two runs ago.
    last_run_through = models.BigIntegerField(default=0)
    settled_through = models.BigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Read through row {self.read_through}"
