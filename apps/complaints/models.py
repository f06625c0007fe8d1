from uuid import uuid4

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.access.models import User
from apps.conversations.models import Conversation
from apps.core.db.fields import EncryptedTextField
from apps.core.mail import QueuedMail
from apps.spaces.models import Space


class Referral(models.Model):
    """Support asks `security` for a hold, an erasure, the customer's data or leave to read the messages.

    It is deleted with its conversation.
    """

    class Kind(models.TextChoices):
        HOLD = "hold", _("Legal hold")
        ERASURE = "erasure", _("Erasure")
        EXPORT = "export", _("Copy of their data")
        READING = "reading", _("Leave to read its messages")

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
    # These three are only for a reading: the id of the one person who may read, who let them, and until when.
    reader_id = models.CharField(max_length=36, blank=True, default="", db_default="")
    granted_by = models.CharField(max_length=320, blank=True, default="", db_default="")
    readable_until = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["conversation", "kind", "reader_id"],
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

    @property
    def is_readable(self) -> bool:
        return bool(self.readable_until and self.readable_until > timezone.now())


class ReferralMail(QueuedMail):
    """An e-mail that waits to be sent. Its text is made when it is sent, from the referral as it is then."""

    referral = models.ForeignKey(Referral, models.CASCADE, related_name="mails")
    recipient = models.ForeignKey(User, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return f"referral {self.referral_id}"
