from uuid import uuid4

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.access.models import User
from apps.core.fields import EncryptedTextField
from apps.spaces.models import Space


class Diff(models.Model):
    """A proposed document. What was proposed never changes; only its decision is added."""

    class Status(models.TextChoices):
        PENDING = "pending", _("Pending")
        APPLIED = "applied", _("Applied")
        REJECTED = "rejected", _("Rejected")
        WITHDRAWN = "withdrawn", _("Withdrawn")

    id = models.UUIDField(primary_key=True, default=uuid4)
    space = models.ForeignKey(Space, models.PROTECT, related_name="diffs", db_index=False)
    type = models.CharField(max_length=32)
    # The document as it stood at `base_version`, and as proposed.
    before = models.JSONField()
    document = models.JSONField()
    base_version = models.PositiveIntegerField()
    sensitive = models.BooleanField()
    reason = EncryptedTextField()
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    applied_version = models.PositiveIntegerField(null=True)
    decided_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    decided_at = models.DateTimeField(null=True)
    decision_reason = EncryptedTextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["space", "created_at"], name="diff_by_time")]

    def __str__(self) -> str:
        return f"{self.type} diff {self.id}"

    @property
    def is_stale(self) -> bool:
        return self.status == self.Status.PENDING and self.space.version_of(self.type) > self.base_version
