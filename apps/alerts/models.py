from functools import cached_property
from uuid import uuid4

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from apps.core import wire
from apps.core.mail import QueuedMail
from apps.spaces.documents import AlertRule
from apps.spaces.models import Source, Space


class Watch(models.Model):
    """How far one rule has been checked. A rule that changes what it measures gets a new one."""

    space = models.ForeignKey(Space, models.PROTECT, related_name="watches", db_index=False)
    rule_id = models.CharField(max_length=64)
    condition = models.JSONField()
    # Its first check. What happened before that starts no alert.
    since = models.DateTimeField()
    checked_through = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["space", "rule_id"], name="one_watch_a_rule")]

    def __str__(self) -> str:
        return f"Watch of {self.rule_id}"


class Alert(models.Model):
    """One stretch of time in which a rule fired. It holds ids and figures, and nothing that a sender wrote."""

    class Outcome(models.TextChoices):
        RECOVERED = "recovered", _("Back to normal")
        NO_DATA = "no_data", _("Nothing left to measure")
        NO_LONGER_NEW = "no_longer_new", _("No longer new, though it may still be happening")
        RULE_CHANGED = "rule_changed", _("Its rule was changed, turned off or removed")
        SOURCE_REVOKED = "source_revoked", _("Its source was revoked")

    id = models.UUIDField(primary_key=True, default=uuid4)
    space = models.ForeignKey(Space, models.PROTECT, related_name="alerts", db_index=False)
    watch = models.ForeignKey(Watch, models.SET_NULL, null=True, related_name="alerts")
    rule_id = models.CharField(max_length=64)
    # The rule as it was when the alert started.
    stored_rule = models.JSONField()
    # Null when the rule takes the sources together.
    source = models.ForeignKey(Source, models.PROTECT, null=True, related_name="+")
    # A problem is deleted with its last turn, so this is not a foreign key.
    problem_id = models.UUIDField(null=True)
    # Each is the end of the window that was being checked.
    started_at = models.DateTimeField()
    ended_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=16, choices=Outcome, blank=True)
    # What was measured when it started, over how many turns or scores, and the highest figure since.
    value = models.FloatField()
    count = models.BigIntegerField()
    peak = models.FloatField()
    # See `Episode.late_minutes`.
    late_minutes = models.IntegerField(default=0)

    class Meta:
        indexes = [
            models.Index(fields=["space", "started_at", "id"], name="alert_by_time"),
            models.Index(fields=["space"], condition=Q(ended_at=None), name="firing_alerts"),
        ]

    def __str__(self) -> str:
        return f"Alert {self.id}"

    @cached_property
    def rule(self) -> AlertRule:
        return wire.convert(self.stored_rule, AlertRule)


class Mail(QueuedMail):
    alert = models.ForeignKey(Alert, models.CASCADE, related_name="mails")
    address = models.CharField(max_length=254)
    is_end = models.BooleanField()

    def __str__(self) -> str:
        return f"alert {self.alert_id}"


class RefusalSlot(models.Model):
    """The part of a `Refusal`'s daily count that came in five minutes."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="+", db_index=False)
    day = models.DateField()
    code = models.CharField(max_length=64)
    at = models.DateTimeField()
    count = models.BigIntegerField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["source", "day", "code", "at"], name="one_refusal_count_a_slot")
        ]

    def __str__(self) -> str:
        return f"{self.code} x {self.count}"
