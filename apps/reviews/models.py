from typing import Any
from uuid import uuid4

import msgspec
from django.db import models
from django.utils import timezone
from django.utils.functional import cached_property

from apps.core.crypto.canonical import raw_digest
from apps.core.days import hashed_time
from apps.reviews.entries import Inventory


class AccessReview(models.Model):
    """A copy of who had access at one time, with what the reviewers decided about each entry."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    as_of = models.DateTimeField()
    started_at = models.DateTimeField(default=timezone.now)
    started_by = models.CharField(max_length=320)
    # An `Inventory`. It does not change after the sign-off.
    content = models.JSONField()
    signed_off_at = models.DateTimeField(null=True)
    signed_off_by = models.CharField(max_length=320, blank=True)

    def __str__(self) -> str:
        return f"Access review {self.id}"

    @property
    def target(self) -> str:
        return f"access_review:{self.id}"

    @cached_property
    def inventory(self) -> Inventory:
        return msgspec.convert(self.content, Inventory)

    def statement(self) -> dict[str, Any]:
        """Every receipt about the review holds the digest of this, so its members must never change."""
        return {
            "review_id": str(self.id),
            "started_at": hashed_time(self.started_at),
            "started_by": self.started_by,
            "signed_off_at": self.signed_off_at and hashed_time(self.signed_off_at),
            "signed_off_by": self.signed_off_by or None,
            **self.content,
        }

    def digest(self) -> str:
        return "sha256:" + raw_digest(self.statement()).hex()
