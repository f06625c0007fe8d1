import json
from collections.abc import Iterator
from typing import Any

from django.db import models


class Seal(models.Model):
    """A signed statement of the receipts, kept turns and messages that one chain gained on one UTC day."""

    VERSION = 1

    chain_id = models.UUIDField()
    day = models.DateField()
    # The RFC 8785 text that was hashed and signed.
    statement = models.TextField()
    hash = models.CharField(max_length=64)
    signature = models.CharField(max_length=128)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["chain_id", "day"], name="one_seal_a_day")]

    def __str__(self) -> str:
        return f"Seal of {self.day}"

    @property
    def facts(self) -> dict[str, Any]:
        return json.loads(self.statement)

    @property
    def signed(self) -> dict[str, str]:
        """As the API, the webhook and a case file carry it."""
        return {"statement": self.statement, "hash": self.hash, "signature": self.signature}


class Stamp(models.Model):
    """An outside authority's signed word that a seal existed at a certain time."""

    chain_id = models.UUIDField()
    day = models.DateField()
    # An RFC 3161 `TimeStampResp`, in DER.
    answer = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["chain_id", "day"], name="one_stamp_a_seal")]

    def __str__(self) -> str:
        return f"Stamp of {self.day}"


class StampOutage(models.Model):
    """Why the last attempt to get a stamp failed. There is one row while that lasts, and otherwise none."""

    cause = models.CharField(max_length=500)
    tried_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.cause


class SealLeaves(models.Model):
    """Some of a day's digests, stored apart so that its roots still verify after the content is gone."""

    PER_ROW = 4096

    chain_id = models.UUIDField()
    day = models.DateField()
    # `turns` or `messages`.
    part = models.CharField(max_length=16, default="turns")
    position = models.PositiveIntegerField()
    # 32 bytes for each turn or message, in the order of the leaves.
    index_digests = models.BinaryField()
    record_digests = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["chain_id", "day", "part", "position"], name="one_run_a_place")
        ]

    def __str__(self) -> str:
        return f"Leaves of {self.day} from {self.position}"

    def pairs(self) -> Iterator[tuple[bytes, bytes]]:
        """Yields each leaf's index digest and record digest."""
        index, records = bytes(self.index_digests), bytes(self.record_digests)
        for start in range(0, max(len(index), len(records)), 32):
            yield index[start : start + 32], records[start : start + 32]


class DayCheck(models.Model):
    """What the last whole check of a day found. It is a convenience for the calendar, and proves nothing."""

    chain_id = models.UUIDField()
    day = models.DateField()
    requested = models.BooleanField(default=False)
    checked_at = models.DateTimeField(null=True)
    # False when the day was still open.
    of_seal = models.BooleanField(default=False)
    break_count = models.PositiveBigIntegerField(default=0)
    # The first hundred of them.
    breaks = models.JSONField(default=list)
    counts = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["chain_id", "day"], name="one_check_a_day")]
        indexes = [models.Index(fields=["day"], condition=models.Q(requested=True), name="requested_checks")]

    def __str__(self) -> str:
        return f"Check of {self.day}"
