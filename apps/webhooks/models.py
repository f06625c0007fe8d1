from uuid import uuid4

from django.db import models

from apps.spaces.models import Space


class Feed(models.Model):
    """The last number given to an event of a space. It outlives the events, so a cursor never goes back."""

    space = models.OneToOneField(Space, models.PROTECT, primary_key=True, related_name="+")
    last_sequence = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Feed of {self.space_id}"


class Event(models.Model):
    """Something that happened, told in ids and counts."""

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
