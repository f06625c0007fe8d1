from uuid import uuid4

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.core.db.fields import EncryptedTextField
from apps.spaces.models import Source, Space
from apps.turns.models import Cohort, Turn


class TargetKind(models.TextChoices):
    CONVERSATION = "conversation", _("Conversation")
    TASK = "task", _("Task")
    HANDLE = "handle", _("Person")


class LegalHold(models.Model):
    """Keeps a target's turns and messages, future ones too, from expiry and erasure."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    space = models.ForeignKey(Space, models.PROTECT, related_name="legal_holds", db_index=False)
    target_kind = models.CharField(max_length=16, choices=TargetKind)
    target_key = models.UUIDField(db_index=True)
    # The id or handle as it was given. Erasing the target empties this and both reasons, once released.
    target_label = EncryptedTextField(blank=True)
    reason = EncryptedTextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    # The label of the actor.
    created_by = models.CharField(max_length=320)
    released_at = models.DateTimeField(null=True)
    released_by = models.CharField(max_length=320, blank=True)
    release_reason = EncryptedTextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["space", "created_at", "id"], name="hold_by_time")]

    def __str__(self) -> str:
        return f"Hold {self.id}"

    @property
    def status(self) -> str:
        return "released" if self.released_at else "active"


class Request(models.Model):
    """Work that someone asks for and a job does, in batches that each commit their own counts."""

    class Status(models.TextChoices):
        PENDING = "pending", _("Pending")
        RUNNING = "running", _("Running")
        COMPLETED = "completed", _("Completed")
        FAILED = "failed", _("Failed, will retry")

    id = models.UUIDField(primary_key=True, default=uuid4)
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    reason = EncryptedTextField(blank=True)
    requested_at = models.DateTimeField(default=timezone.now)
    # The label of the actor.
    requested_by = models.CharField(max_length=320)
    # When a job should next work on it. Null when there is nothing to do.
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)
    completed_at = models.DateTimeField(null=True)
    # What a legal hold keeps, by kind. Only counts above zero.
    retained = models.JSONField(default=dict)

    class Meta:
        abstract = True

    @property
    def is_working(self) -> bool:
        return self.status != self.Status.COMPLETED or self.due_at is not None


class Erasure(Request):
    """Removes what a target had up to `requested_at`. Once done, it knows the target only by its keyed hash."""

    space = models.ForeignKey(Space, models.PROTECT, related_name="erasures", db_index=False)
    target_kind = models.CharField(max_length=16, choices=TargetKind)
    target_key = models.UUIDField(db_index=True)
    erased = models.JSONField(default=dict)
    object_count = models.PositiveBigIntegerField(default=0)
    # The latest signed receipt. The chain has the earlier ones.
    receipt = models.JSONField(null=True)
    # The handle, as JSON, only until it is out of other people's turns and messages.
    sought = EncryptedTextField(blank=True, default="")
    awaits_search = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["space", "requested_at", "id"], name="erasure_by_time"),
            models.Index(fields=["space"], condition=Q(awaits_search=True), name="awaiting_search"),
        ]

    def __str__(self) -> str:
        return f"Erasure {self.id}"


class Reach(models.Model):
    """A conversation or task that an erasure covers. It outlives the links by which it was found."""

    erasure = models.ForeignKey(Erasure, models.CASCADE, related_name="reach", db_index=False)
    key = models.UUIDField(db_index=True)
    # A task that other people's conversations are part of: only what hangs from the task itself goes.
    shared = models.BooleanField(db_default=False)
    # Its handles, notes and other copies are gone too.
    cleared = models.BooleanField(db_default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["erasure", "key"], name="one_reach_a_key")]

    def __str__(self) -> str:
        return f"{self.key} in erasure {self.erasure_id}"


class Mention(models.Model):
    """Someone else's turn or message that an erasure has yet to take its handle out of."""

    erasure = models.ForeignKey(Erasure, models.CASCADE, related_name="mentions")
    turn_row = models.BigIntegerField(null=True)
    message_key = models.UUIDField(null=True)

    def __str__(self) -> str:
        return f"Mention for erasure {self.erasure_id}"


class Replacement(models.Model):
    """A phone, e-mail or document number that the second pass took out of a turn's arguments.

    The turn keeps the hash of those arguments for replay. This is how an erasure finds that hash.
    """

    turn = models.ForeignKey(Turn, models.CASCADE, related_name="+", db_constraint=False)
    # The keyed hash of the part of it that its spellings share. See `erasure.replacements`.
    key = models.UUIDField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["key", "turn"], name="one_replacement_a_key")]

    def __str__(self) -> str:
        return f"Replacement in turn row {self.turn_id}"


class RetiredCohort(models.Model):
    """A cohort that names an erased person, and waits for its last turn to go. See `retired_cohorts`."""

    cohort = models.OneToOneField(Cohort, models.CASCADE, primary_key=True, related_name="+")
    successor = models.ForeignKey(Cohort, models.PROTECT, related_name="+")

    def __str__(self) -> str:
        return f"Retired cohort {self.cohort_id}"


class ObjectList(models.Model):
    """Objects in the company's own storage that one batch of an erasure pointed to. Kept 30 days."""

    erasure = models.ForeignKey(Erasure, models.CASCADE, related_name="object_lists")
    payload = models.BinaryField()
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Objects of erasure {self.erasure_id}"


class ValueDrop(Request):
    """Takes the values out of what a source sent from `since` to just before `until`."""

    space = models.ForeignKey(Space, models.PROTECT, related_name="value_drops")
    source = models.ForeignKey(Source, models.PROTECT, related_name="+")
    since = models.DateTimeField()
    until = models.DateTimeField()
    with_messages = models.BooleanField()
    turns = models.PositiveBigIntegerField(default=0)
    messages = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [
            models.CheckConstraint(condition=Q(since__lt=models.F("until")), name="drop_has_a_range")
        ]

    def __str__(self) -> str:
        return f"Value drop {self.id}"


class Sweep(models.Model):
    """A space's latest retention sweep. `finished_at` is null while it runs, or if it was stopped."""

    space = models.OneToOneField(Space, models.PROTECT, primary_key=True, related_name="+")
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)
    # The expired turns that it found at its start.
    backlog = models.PositiveBigIntegerField(default=0)
    turns = models.PositiveBigIntegerField(default=0)
    messages = models.PositiveBigIntegerField(default=0)
    conversations = models.PositiveBigIntegerField(default=0)

    def __str__(self) -> str:
        return f"Sweep of {self.space_id}"


class Package(models.Model):
    """One customer's copy of their own data, as an encrypted ZIP file. It stays for a day at most."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    space = models.ForeignKey(Space, models.PROTECT, related_name="packages")
    target_kind = models.CharField(max_length=16, choices=TargetKind)
    target_key = models.UUIDField()
    target_label = EncryptedTextField(blank=True)
    language = models.CharField(max_length=16)
    created_at = models.DateTimeField()
    # The label of the actor.
    created_by = models.CharField(max_length=320)
    expires_at = models.DateTimeField()
    counts = models.JSONField()
    # The SHA-256 of each file by its name, and of the whole ZIP file.
    files = models.JSONField()
    sha256 = models.CharField(max_length=64)
    payload = models.BinaryField()

    def __str__(self) -> str:
        return f"Package {self.id}"


class PackageKey(models.Model):
    """A conversation, task or handle that a package has something of. Erasures and drops find it by these."""

    package = models.ForeignKey(Package, models.CASCADE, related_name="keys")
    key = models.UUIDField(db_index=True)
    is_handle = models.BooleanField()

    def __str__(self) -> str:
        return f"{self.key} in package {self.package_id}"
