from django.db import models


class Answer(models.Model):
    """The first answer to a request with an `Idempotency-Key`, kept for a day."""

    # Keyed hashes: of the header, and of who asked what.
    id = models.UUIDField(primary_key=True)
    request_key = models.UUIDField()
    status = models.PositiveSmallIntegerField()
    payload = models.BinaryField()
    created_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Answer {self.id}"
