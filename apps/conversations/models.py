from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db import models

from apps.spaces.models import Source, Space

ERASURE_MEMORY = timedelta(days=30)


class Marked(models.Model):
    """Holds and erasures set these columns, so that intake and reads need not query the privacy app."""

    held = models.BooleanField(db_default=False)
    erased_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    def erased_lately(self, now: datetime) -> bool:
        return self.erased_at is not None and now - self.erased_at < ERASURE_MEMORY

    def erased_since(self, dated: datetime, now: datetime) -> bool:
        return self.erased_lately(now) and dated <= (self.erased_at or dated)

    def discards(self, dated: datetime, now: datetime) -> bool:
        """Whether data with this date is a late part of what was erased. A hold keeps such data."""
        return not self.held and self.erased_since(dated, now)


class Conversation(Marked):
    """A conversation or task, which owns turns and messages. Its id is the keyed hash of the sender's id."""

    class Kind(models.TextChoices):
        CONVERSATION = "conversation"
        TASK = "task"
        # Holds the events that name only a person or an object.
        LOOSE = "loose"

    id = models.UUIDField(primary_key=True)
    # No index: SQLite would prefer it to the key and to the partial indexes, and read the whole space.
    space = models.ForeignKey(
        Space, models.PROTECT, related_name="conversations", db_constraint=False, db_index=False
    )
    kind = models.CharField(max_length=16, choices=Kind)
    # A promotion sets these three. `complaint_at` is the last one whose reason was a complaint.
    promoted_at = models.DateTimeField(null=True)
    complaint_at = models.DateTimeField(null=True)
    keeps_later_turns = models.BooleanField(db_default=False)
    # When an erased mention or a drop last took something out of it. Its agent still has that in its prompts.
    edited_at = models.DateTimeField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["space", "id"], condition=models.Q(held=True), name="held_conversations"),
            models.Index(
                fields=["space", "promoted_at"],
                condition=models.Q(keeps_later_turns=True),
                name="conversations_kept_ahead",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.id}"


class HandleMark(Marked):
    """A handle that is held, or was erased lately. Its id is the handle's keyed hash."""

    id = models.UUIDField(primary_key=True)
    space = models.ForeignKey(Space, models.PROTECT, related_name="handle_marks")
    # The target of the erasure that marked it, if that was another of the customer's handles.
    erased_with = models.UUIDField(null=True)

    def __str__(self) -> str:
        return f"Mark on {self.id}"


class ErasedKey(models.Model):
    """The keyed hash of an erased turn or message, or of what marks a recalled copy of one. See `erased_keys`."""

    id = models.UUIDField(primary_key=True)
    # An erased conversation keeps its row, and so its `erased_at`, for as long as it has any of these.
    conversation = models.ForeignKey(Conversation, models.DO_NOTHING, related_name="+", db_constraint=False)
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Erased key {self.id}"


class LateLink(models.Model):
    """A conversation that turned out, after an erasure, to be part of what was erased."""

    space = models.ForeignKey(Space, models.PROTECT, related_name="+")
    key = models.UUIDField()
    # The erased handle or conversation that it was tied to.
    erased_key = models.UUIDField()

    def __str__(self) -> str:
        return f"{self.key} through {self.erased_key}"


class Message(models.Model):
    """One item of `POST /v1/batch`. Its id is the keyed hash of its idempotency key."""

    id = models.UUIDField(primary_key=True)
    space = models.ForeignKey(Space, models.PROTECT, related_name="messages", db_index=False)
    source = models.ForeignKey(Source, models.PROTECT, related_name="messages", db_index=False)
    conversation = models.ForeignKey(Conversation, models.PROTECT, related_name="messages", db_index=False)
    task = models.ForeignKey(Conversation, models.PROTECT, null=True, related_name="+", db_index=False)
    # An event's kind, or another item's type.
    kind = models.CharField(max_length=32)
    occurred_at = models.DateTimeField()
    arrived_at = models.DateTimeField()
    # Decides whether bare digits in the next message are a card number.
    mentions_card = models.BooleanField()
    payload = models.BinaryField()
    # What the search index knows it by. The indexing job counts up in each space, and it is null until then.
    number = models.BigIntegerField(null=True)

    class Meta:
        indexes = [
            models.Index(fields=["space", "number"], name="message_by_number"),
            models.Index(fields=["conversation", "occurred_at"], name="message_by_conversation"),
            models.Index(fields=["task"], condition=models.Q(task__isnull=False), name="message_by_task"),
            models.Index(fields=["space", "arrived_at"], name="message_by_arrival"),
            models.Index(fields=["space", "occurred_at", "id"], name="message_by_time"),
        ]

    def __str__(self) -> str:
        return str(self.id)


class MessageEntry(models.Model):
    """A message as its day's seal counts it. It has no foreign key, so a message that vanishes is still named."""

    message_id = models.UUIDField(primary_key=True)
    space = models.ForeignKey(Space, models.PROTECT, related_name="message_entries", db_index=False)
    day = models.DateField()
    digest = models.BinaryField()
    record_digest = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["space", "day", "message_id"], name="message_entry_by_day")]

    def __str__(self) -> str:
        return f"{self.message_id} on {self.day}"


class ChangedRows(models.Model):
    """Turns or messages that were rewritten or deleted, and whose old words the search index may still have."""

    class Kind(models.TextChoices):
        TURNS = "turns"
        MESSAGES = "messages"

    space = models.ForeignKey(Space, models.PROTECT, related_name="+", db_constraint=False)
    kind = models.CharField(max_length=16, choices=Kind)
    # The row ids of the turns, or the numbers of the messages.
    rows = models.JSONField()

    def __str__(self) -> str:
        return f"{len(self.rows)} changed {self.kind}"

    @classmethod
    def note(cls, space: Space, kind: Kind, rows: Iterable[int | None]) -> None:
        """Call it in the transaction that changes them."""
        if known := [row for row in rows if row is not None]:
            cls.objects.create(space=space, kind=kind, rows=known)


class HandleLink(models.Model):
    """A phone, e-mail or other handle that was seen in a conversation."""

    # The keyed hash of the handle as it was sent.
    handle_key = models.UUIDField()
    # The key that it shares with the same customer's other handles. Null when that is `handle_key` itself.
    customer_key = models.UUIDField(null=True)
    # The keyed hash of an id's value, without its type and scope. Null for phone numbers and addresses.
    value_key = models.UUIDField(null=True)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="handle_links")
    payload = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["handle_key", "conversation"], name="one_link_a_handle")
        ]
        indexes = [
            models.Index(
                fields=["customer_key"],
                condition=models.Q(customer_key__isnull=False),
                name="link_by_customer",
            ),
            models.Index(
                fields=["value_key"], condition=models.Q(value_key__isnull=False), name="link_by_value"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.handle_key} in {self.conversation_id}"


class Alias(models.Model):
    """Another id of a conversation, by its keyed hash."""

    alias_key = models.UUIDField()
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="aliases")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["alias_key", "conversation"], name="one_link_an_alias")
        ]

    def __str__(self) -> str:
        return f"{self.alias_key} for {self.conversation_id}"


class ReceiptLink(models.Model):
    """A conversation, task or id that a receipt concerns, beyond the one in its own `conversation_key`.

    It has no foreign key to either, because it must last as long as the receipt does.
    """

    space = models.ForeignKey(Space, models.PROTECT, related_name="+", db_constraint=False, db_index=False)
    key = models.UUIDField()
    seq = models.PositiveBigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["key", "seq"], name="one_link_a_receipt")]

    def __str__(self) -> str:
        return f"Receipt {self.seq} concerns {self.key}"


class UnlinkedPeriod(models.Model):
    """The time up to which a space's receipts were written by a release that kept no `ReceiptLink`."""

    space = models.OneToOneField(Space, models.PROTECT, primary_key=True, related_name="+")
    until = models.DateTimeField()

    def __str__(self) -> str:
        return f"Receipts of {self.space_id} until {self.until}"
