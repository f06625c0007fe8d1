import json
from typing import Any

from django.db import models


class Seal(models.Model):
    """A signed statement of what one chain, and its space's kept tier, took on one UTC day."""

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


class SealLeaves(models.Model):
    """A run of a day's bare digests, so that its roots still verify after the turns are gone."""

    PER_ROW = 4096

    chain_id = models.UUIDField()
    day = models.DateField()
    position = models.PositiveIntegerField()
    # 32 bytes for each turn, in the order of the leaves.
    index_digests = models.BinaryField()
    record_digests = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["chain_id", "day", "position"], name="one_run_a_position")
        ]

    def __str__(self) -> str:
        return f"Leaves of {self.day} from {self.position}"
