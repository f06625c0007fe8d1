from datetime import datetime, timedelta
from uuid import uuid4

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.core.db.fields import EncryptedTextField
from apps.spaces.models import Space

# How long a delivery is retried, and how long an endpoint may fail before new ones are no longer tried.
RETRY_PERIOD = timedelta(hours=24)
TEST_EVENT = "webhook.test"
# The columns of an `EndpointState` that has no failure on record.
NOT_FAILING = {"failing_since": None, "failing_url": "", "gone": False}


class Feed(models.Model):
    """The last sequence number of a space's events. It stays when they are deleted, so no number is used
    twice.
    """

    space = models.OneToOneField(Space, models.PROTECT, primary_key=True, related_name="+")
    last_sequence = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Feed of {self.space_id}"


class Event(models.Model):
    """Something that happened in a space. Its data holds ids and counts, never content."""

    event_id = models.UUIDField(default=uuid4)
    space = models.ForeignKey(Space, models.PROTECT, related_name="events", db_index=False)
    sequence = models.PositiveBigIntegerField()
    type = models.CharField(max_length=64)
    data = models.JSONField()
    created_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["space", "sequence"], name="one_event_a_number")]

    def __str__(self) -> str:
        return f"{self.type} ({self.sequence})"


class EndpointState(models.Model):
    """What an endpoint has besides its entry in the `webhook-endpoints` document: secrets and health."""

    space = models.ForeignKey(Space, models.PROTECT, related_name="endpoint_states", db_index=False)
    endpoint_id = models.CharField(max_length=64)
    secret = EncryptedTextField()
    secret_version = models.PositiveIntegerField(default=0)
    secret_set_at = models.DateTimeField(default=timezone.now)
    previous_secret = EncryptedTextField(blank=True)
    previous_until = models.DateTimeField(null=True)
    # The time of the first failure since the last success, and the URL that failed. Failures at an earlier
    # URL do not count against a new one.
    failing_since = models.DateTimeField(null=True)
    failing_url = models.TextField(blank=True)
    # True if the receiver at `failing_url` answered 410 Gone, which asks us to stop sending.
    gone = models.BooleanField(default=False, db_default=False)
    # The receiver asked, with `Retry-After`, to be sent nothing before this time.
    wait_until = models.DateTimeField(null=True)
    last_success_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["space", "endpoint_id"], name="one_state_an_endpoint")]

    def __str__(self) -> str:
        return f"State of {self.endpoint_id}"

    @property
    def is_rotating(self) -> bool:
        return self.previous_until is not None and timezone.now() < self.previous_until

    @property
    def secrets(self) -> list[str]:
        return [self.secret, self.previous_secret] if self.is_rotating else [self.secret]

    def failing_at(self, url: str) -> datetime | None:
        return self.failing_since if url == self.failing_url else None

    def is_paused(self, url: str) -> bool:
        since = self.failing_at(url)
        return since is not None and (self.gone or timezone.now() - since >= RETRY_PERIOD)


class Delivery(models.Model):
    """One event for one endpoint. It is queued until it is sent, and then serves as the log.

    Its id is sent as the `webhook-id` header.
    """

    class Status(models.TextChoices):
        PENDING = "pending", _("Pending")
        FAILING = "failing", _("Failing")
        DELIVERED = "delivered", _("Delivered")
        DEAD = "dead", _("Dead")

    id = models.UUIDField(primary_key=True, default=uuid4)
    space = models.ForeignKey(
        Space, models.PROTECT, related_name="deliveries", db_index=False, db_constraint=False
    )
    endpoint_id = models.CharField(max_length=64)
    # Deleting an event deletes its deliveries too. A test delivery has no event.
    event = models.ForeignKey(
        Event, models.CASCADE, null=True, related_name="deliveries", db_constraint=False
    )
    event_type = models.CharField(max_length=64)
    # The body is stored so that every attempt sends the same bytes.
    body = models.TextField()
    created_at = models.DateTimeField()
    # This is null when nothing more will be tried. During an attempt, it is when another worker may try
    # again.
    next_attempt_at = models.DateTimeField(null=True)

    status = models.CharField(max_length=16, choices=Status, db_default=Status.PENDING)
    # Someone asked for the next attempt, so it is made even if the endpoint is paused.
    asked_for = models.BooleanField(db_default=False)
    attempts = models.PositiveIntegerField(db_default=0)
    delivered_at = models.DateTimeField(null=True)
    last_status_code = models.PositiveSmallIntegerField(null=True)
    last_error = models.CharField(max_length=32, blank=True, db_default="")

    class Meta:
        indexes = [
            models.Index(
                fields=["space", "endpoint_id", "next_attempt_at"],
                condition=models.Q(next_attempt_at__isnull=False),
                name="delivery_outbox",
            ),
            models.Index(fields=["space", "created_at", "id"], name="delivery_by_time"),
            models.Index(fields=["space", "endpoint_id", "created_at", "id"], name="delivery_by_endpoint"),
            models.Index(fields=["space", "status", "created_at", "id"], name="delivery_by_status"),
        ]

    def __str__(self) -> str:
        return f"{self.event_type} to {self.endpoint_id}"


class Attempt(models.Model):
    """One attempt at a delivery. Of the receiver's answer, only the status is kept."""

    delivery = models.ForeignKey(Delivery, models.CASCADE, related_name="log")
    at = models.DateTimeField()
    duration_ms = models.PositiveIntegerField()
    status_code = models.PositiveSmallIntegerField(null=True)
    error = models.CharField(max_length=32, blank=True)

    def __str__(self) -> str:
        return f"Attempt of {self.delivery_id} at {self.at}"
