import hashlib
import json
import re
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID, uuid4

from django.db import models
from django.db.models.expressions import Col

from apps.core.crypto.canonical import raw_digest
from apps.core.crypto.signing import mac
from apps.core.days import hashed_time, start_of
from apps.core.db.fields import EncryptedTextField


class TextMapField(models.JSONField):
    """A JSON object of strings. Anything else in the column is read as one, so that it trips up no reader."""

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        found = super().from_db_value(value, expression, connection)
        whole_column = isinstance(expression, Col)
        if not whole_column or (isinstance(found, dict) and _all_text([*found, *found.values()])):
            return found
        return {"damaged": json.dumps(found)}


class TextListField(models.JSONField):
    """Like `TextMapField`, for a JSON list of strings."""

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        found = super().from_db_value(value, expression, connection)
        return found if isinstance(found, list) and _all_text(found) else [f"damaged: {json.dumps(found)}"]


def _all_text(values: list[Any]) -> bool:
    try:
        "".join(values).encode()
    except (TypeError, UnicodeError):
        return False
    return True


def chain_mac(chain: Any) -> UUID:
    dates = (chain.opened_on, chain.closed_through, chain.sealed_through)
    return mac("chain", (chain.id, chain.seq, chain.head, *dates))


def receipt_mac(receipt_hash: str) -> UUID:
    return mac("receipt", receipt_hash)


def receipt_leaf(receipt_hash: str) -> bytes:
    """The hash as a leaf of its day's tree. A damaged one is hashed again, so that the day can still be sealed."""
    if re.fullmatch(r"[0-9a-f]{64}", receipt_hash):
        return bytes.fromhex(receipt_hash)
    return hashlib.sha256(receipt_hash.encode()).digest()


class Chain(models.Model):
    """The latest state of one chain of receipts. Each space has a chain, and so has the organisation."""

    id = models.UUIDField(primary_key=True)
    seq = models.PositiveBigIntegerField(default=0)
    head = models.CharField(max_length=64)
    opened_on = models.DateField()
    # The last day that is closed for sealing. No new receipt or index entry is dated on or before it.
    closed_through = models.DateField(null=True)
    # With this, a seal that goes missing is noticed, and its day is never signed a second time.
    sealed_through = models.DateField(null=True)
    # Covers the other columns, so that nobody can cut receipts or seals off the end and move the head back.
    mac = models.UUIDField(null=True)

    def __str__(self) -> str:
        return f"Chain {self.id}"

    def on_open_day(self, moment: datetime) -> datetime:
        """Returns `moment`, or the start of the first open day if a slow or wrong clock puts it on a closed
        day.
        """
        last_closed = self.closed_through or self.opened_on - timedelta(days=1)
        return max(moment, start_of(last_closed + timedelta(days=1)))


class Receipt(models.Model):
    """One act or one read. It has no foreign keys, so deleting what it names never deletes it."""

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
    item_ids = TextListField(default=list)
    detail = TextMapField(default=dict)
    note_digest = models.CharField(max_length=64, blank=True)
    prev_hash = models.CharField(max_length=64)
    hash = models.CharField(max_length=64)
    # Anyone can compute `hash`. This takes the console's key, so it tells a real receipt from a forged one.
    mac = models.UUIDField(null=True)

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

    def fault(self) -> str | None:
        """The reason of the break, unless this is exactly a receipt that the console wrote."""
        if self.computed_hash() != self.hash:
            return "content_mismatch"
        return None if self.mac == receipt_mac(self.hash) else "receipt_forged"

    def _protocol_detail(self) -> dict[str, str]:
        """Returns the members that the protocol's clients expect in `detail`.

        They are part of the hash, because `detail` must be served exactly as it was hashed.
        """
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


class DayOfUse(models.Model):
    """A UTC day on which a key or token was used, or a person signed in."""

    # The id of the key, token or person.
    credential = models.CharField(max_length=36)
    day = models.DateField()
    # The last use before that day, or null if there was none.
    previous_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["credential", "day"], name="one_day_of_use")]

    def __str__(self) -> str:
        return f"Use of {self.credential} on {self.day}"
