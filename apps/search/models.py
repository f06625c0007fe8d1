"""The search index. It can always be built again from the turns and messages, so backups leave it out."""

from uuid import uuid4

from django.db import models

from apps.conversations.models import ChangedRows
from apps.spaces.models import Space


class Segment(models.Model):
    """The index of the rows whose numbers are above `after` and at most `through`.

    A space's segments of one kind follow each other without a gap, from zero. A segment never changes: a new
    one takes its place.
    """

    id = models.UUIDField(primary_key=True, default=uuid4)
    space = models.ForeignKey(Space, models.PROTECT, related_name="+", db_index=False)
    kind = models.CharField(max_length=16, choices=ChangedRows.Kind)
    format = models.SmallIntegerField()
    after = models.BigIntegerField()
    through = models.BigIntegerField()
    size = models.IntegerField()
    postings = models.IntegerField()
    # No row's date is outside these two. They are null if it never had a row.
    earliest = models.DateTimeField(null=True)
    latest = models.DateTimeField(null=True)
    # The numbers of its rows, in order.
    rows = models.BinaryField()
    # The numbers of the rows that could not be decrypted, and so may have any word.
    unread = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["space", "kind", "after"], name="one_segment_a_place")]

    def __str__(self) -> str:
        return f"Index of {self.kind} {self.after + 1} to {self.through}"


class Block(models.Model):
    """The encrypted postings of the terms whose hashes begin with `number`."""

    segment = models.ForeignKey(Segment, models.CASCADE, related_name="blocks", db_index=False)
    number = models.SmallIntegerField()
    payload = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["segment", "number"], name="one_block_a_number")]

    def __str__(self) -> str:
        return f"Block {self.number} of {self.segment_id}"
