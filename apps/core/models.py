from django.db import models
from django.utils import timezone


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


class Stash(models.Model):
    """Something kept briefly for one browser. `core.stash` says why the server cannot read it alone."""

    id = models.UUIDField(primary_key=True)
    # The space whose erasures delete it, for a page that may show a customer's details.
    space_id = models.UUIDField(null=True)
    payload = models.BinaryField()
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Stash {self.id}"
