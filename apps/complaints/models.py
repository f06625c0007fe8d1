from uuid import uuid4

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.conversations.models import Conversation
from apps.core.db.fields import EncryptedTextField
from apps.spaces.models import Space


class Referral(models.Model):
    """Support asks `security` for a hold, an erasure or the customer's data. It goes with its conversation."""

    class Kind(models.TextChoices):
        HOLD = "hold", _("Legal hold")
        ERASURE = "erasure", _("Erasure")
        EXPORT = "export", _("Copy of their data")

    class Status(models.TextChoices):
        WAITING = "waiting", _("Waiting")
        DONE = "done", _("Done")
        DECLINED = "declined", _("Declined")

    id = models.UUIDField(primary_key=True, default=uuid4)
    space = models.ForeignKey(Space, models.PROTECT, related_name="referrals", db_index=False)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="referrals")
    kind = models.CharField(max_length=16, choices=Kind)
    reason = EncryptedTextField(blank=True)
    ticket = EncryptedTextField(blank=True)
    referred_by = models.CharField(max_length=320)
    created_at = models.DateTimeField(default=timezone.now)
    status = models.CharField(max_length=16, choices=Status, default=Status.WAITING)
    closed_at = models.DateTimeField(null=True)
    declined_by = models.CharField(max_length=320, blank=True)
    answer = EncryptedTextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["conversation", "kind"],
                condition=models.Q(status="waiting"),
                name="one_waiting_referral",
            )
        ]
        indexes = [
            models.Index(fields=["space", "created_at", "id"], name="referral_by_time"),
            models.Index(fields=["status", "space"], name="referral_by_status"),
        ]

    def __str__(self) -> str:
        return f"{self.kind} of {self.conversation_id}"
