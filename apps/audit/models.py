from datetime import datetime, timedelta
from typing import Any
from uuid import uuid4

from django.db import models

from apps.core.crypto.canonical import raw_digest
from apps.core.days import hashed_time, start_of
from apps.core.db.fields import EncryptedTextField


class Chain(models.Model):
    """The head of the receipts of one space, or of the organisation."""

    id = models.UUIDField(primary_key=True)
    seq = models.PositiveBigIntegerField(default=0)
    head = models.CharField(max_length=64)
    opened_on = models.DateField()
    # No receipt or index row is ever dated on or before this day again.
    closed_through = models.DateField(null=True)
    # So that a seal which goes missing is noticed, and its day is never signed a second time.
    sealed_through = models.DateField(null=True)

    def __str__(self) -> str:
        return f"Chain {self.id}"

    def on_open_day(self, moment: datetime) -> datetime:
        """`moment`, unless a slow or skewed clock puts it on a day that is closed."""
        last_closed = self.closed_through or self.opened_on - timedelta(days=1)
        return max(moment, start_of(last_closed + timedelta(days=1)))


class Receipt(models.Model):
    """One act or one read. Plain ids only: nothing that is deleted can take a receipt with it."""

    VERSION = 1

    class Kind(models.TextChoices):
        ADMIN = "admin"
        QUALITY = "quality"

    receipt_id = models.UUIDField(unique=True, default=uuid4)
    version = models.PositiveSmallIntegerField(default=VERSION)
    chain_id = models.UUIDField()
    seq = models.PositiveBigIntegerField()
    at = models.DateTimeField()
    kind = models.CharField(max_length=16, choices=Kind)
    action = models.CharField(max_length=64)
    actor_kind = models.CharField(max_length=16)
    actor_id = models.CharField(max_length=64)
    actor_label = models.CharField(max_length=320)
    target = models.CharField(max_length=128)
    conversation_key = models.UUIDField(null=True)
    item_ids = models.JSONField(default=list)
    detail = models.JSONField(default=dict)
    note_digest = models.CharField(max_length=64, blank=True)
    prev_hash = models.CharField(max_length=64)
    hash = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["chain_id", "seq"], name="receipt_chain_never_forks")]
        indexes = [
            models.Index(fields=["chain_id", "at"], name="receipt_by_time"),
            models.Index(fields=["chain_id", "action", "seq"], name="receipt_by_action"),
            models.Index(fields=["chain_id", "actor_id", "seq"], name="receipt_by_actor"),
            models.Index(fields=["chain_id", "target", "seq"], name="receipt_by_target"),
            models.Index(fields=["chain_id", "conversation_key", "seq"], name="receipt_by_conversation"),
        ]

    def __str__(self) -> str:
        return f"{self.action} ({self.seq})"

    def hashed_fields(self) -> dict[str, Any]:
        return {
            "version": self.version,
            "receipt_id": str(self.receipt_id),
            "chain_id": str(self.chain_id),
            "seq": self.seq,
            "at": hashed_time(self.at),
            "kind": self.kind,
            "action": self.action,
            "actor": {"kind": self.actor_kind, "id": self.actor_id, "label": self.actor_label},
            "target": self.target,
            "conversation_key": self.conversation_key and str(self.conversation_key),
            "item_ids": self.item_ids,
            "detail": self._protocol_detail() | self.detail,
            "note_digest": self.note_digest or None,
            "prev_hash": self.prev_hash,
        }

    def computed_hash(self) -> str:
        return raw_digest(self.hashed_fields()).hex()

    def _protocol_detail(self) -> dict[str, str]:
        """Clients of the protocol look for these in `detail`, which must be served as it is hashed."""
        key = {"key_id": self.actor_id} if self.actor_kind == "key" else {}
        return {"action": self.action, "target": self.target, **key}


class ReceiptNote(models.Model):
    """A receipt's free text, kept apart so that it can be erased without breaking the chain."""

    receipt_id = models.UUIDField(primary_key=True)
    salt = models.CharField(max_length=32)
    text = EncryptedTextField()

    def __str__(self) -> str:
        return f"Note of {self.receipt_id}"

    def hashed_fields(self) -> dict[str, str]:
        return {"salt": self.salt, "text": self.text}

    def digest(self) -> str:
        return raw_digest(self.hashed_fields()).hex()
