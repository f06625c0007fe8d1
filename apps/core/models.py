from django.db import models


class DataKey(models.Model):
    """The key of one space, or of the organisation, wrapped by the master key."""

    owner_id = models.UUIDField(primary_key=True)
    wrapped = models.BinaryField()

    def __str__(self) -> str:
        return f"Data key of {self.owner_id}"


class JobRun(models.Model):
    """When a background job last finished without an error."""

    name = models.CharField(max_length=128, primary_key=True)
    finished_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name
