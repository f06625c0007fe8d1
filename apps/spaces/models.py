from datetime import datetime
from typing import Any
from uuid import uuid4
from zoneinfo import ZoneInfo

from django.db import models
from django.utils import timezone
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from apps.core.crypto.vault import Vault, vault_of
from apps.core.db.fields import EncryptedTextField
from apps.core.db.round_trips import Reading
from apps.spaces import documents

ROLE_PERMISSIONS: list[Any] = [
    (role, f"Holds the {role} role") for role in ("admin", "security", "integration", "review", "analysis")
]


class Organisation(models.Model):
    """The installation. It has one row, which organisation-wide roles are granted on."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    only_one = models.BooleanField(default=True, unique=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        permissions = ROLE_PERMISSIONS

    def __str__(self) -> str:
        return "Organisation"


class Project(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid4)
    organisation = models.ForeignKey(Organisation, models.PROTECT, related_name="projects")
    name = models.CharField(max_length=256)
    slug = models.CharField(max_length=32, unique=True)
    region = models.CharField(max_length=63)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name


class Space(models.Model):
    """One environment of a project. Everything recorded belongs to exactly one."""

    class Environment(models.TextChoices):
        SANDBOX = "sandbox", _("Sandbox")
        PRODUCTION = "production", _("Production")

    id = models.UUIDField(primary_key=True, default=uuid4)
    project = models.ForeignKey(Project, models.PROTECT, related_name="spaces")
    environment = models.CharField(max_length=16, choices=Environment)
    slug = models.CharField(max_length=40, unique=True)
    # The country (ISO 3166 code) of a phone number that someone types without one.
    phone_region = models.CharField(max_length=2, blank=True)
    # The overview counts days in this zone. Seals always cover UTC days.
    time_zone = models.CharField(max_length=64, default="UTC", db_default="UTC")
    # The version, body and starting time of each type of document in force. They are copied here so that intake
    # can read them in the same query as the key.
    in_force = models.JSONField(default=dict)
    # When the two-person rule came into force here. The access app sets it, and nothing ever clears it.
    two_person_since = models.DateTimeField(null=True)

    class Meta:
        permissions = ROLE_PERMISSIONS
        constraints = [
            models.UniqueConstraint(fields=["project", "environment"], name="one_space_an_environment")
        ]

    def __str__(self) -> str:
        return self.slug

    @property
    def is_production(self) -> bool:
        return self.environment == self.Environment.PRODUCTION

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.time_zone)

    @property
    def vault(self) -> Vault:
        return vault_of(self.id)

    def document(self, document_type: str) -> Any:
        return documents.parse(document_type, self.in_force.get(document_type, {}).get("body"))

    def version_of(self, document_type: str) -> int:
        return self.in_force.get(document_type, {}).get("version", 0)

    def changed_after(self, document_type: str, moment: datetime) -> bool:
        return self.in_force.get(document_type, {}).get("since", 0) > moment.timestamp()

    @cached_property
    def recording(self) -> documents.Recording:
        return self.document("recording")

    @cached_property
    def policy(self) -> documents.Policy:
        return self.document("policy")

    @cached_property
    def measurement(self) -> documents.Measurement:
        return self.document("measurement")

    @cached_property
    def features(self) -> list[documents.Feature]:
        return self.document("features").enabled


class DocumentVersion(models.Model):
    """One version of a document, made by an approved diff. All of a space's documents share one series of
    numbers.
    """

    space = models.ForeignKey(Space, models.PROTECT, related_name="document_versions")
    type = models.CharField(max_length=32)
    version = models.PositiveIntegerField()
    body = models.JSONField()
    diff_id = models.UUIDField()
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["space", "version"], name="one_document_a_version")]

    def __str__(self) -> str:
        return f"{self.type} version {self.version}"


class Source(models.Model):
    """An agent or system that sends to a space."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    space = models.ForeignKey(Space, models.PROTECT, related_name="sources")
    name = models.CharField(max_length=256)
    # Set when a source that has already sent something is first renamed. See `id_scope`.
    first_name = models.CharField(max_length=256, blank=True, db_default="", default="")
    audience = models.CharField(max_length=32)
    vendor = models.CharField(max_length=256, blank=True)
    channel = models.CharField(max_length=256, blank=True)
    purposes = models.JSONField(default=list)
    verification_ceiling = models.CharField(max_length=16, default="V2")
    confirms_before_acting = models.BooleanField(default=False)
    navigation_enabled = models.BooleanField(default=True)
    trusted_action_ops = models.JSONField(default=list)
    critical = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)
    revocation_reason = EncryptedTextField(blank=True)

    class Meta:
        permissions = [("vendor", "Holds the vendor role")]
        constraints = [
            models.UniqueConstraint(
                fields=["space", "name"], condition=models.Q(revoked_at=None), name="one_live_source_a_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def id_scope(self) -> str:
        """The scope of the user ids in its spans. It outlasts a rename, or holds and erasures would miss them."""
        return self.first_name or self.name

    @property
    def content_mode(self) -> documents.ContentMode:
        return self.space.recording.mode_of(self.id)


class Key(models.Model):
    id = models.CharField(primary_key=True, max_length=16)
    source = models.ForeignKey(Source, models.PROTECT, related_name="keys")
    fingerprint = models.CharField(max_length=64, unique=True)
    label = models.CharField(max_length=256, blank=True)
    scopes = models.JSONField()
    created_at = models.DateTimeField(default=timezone.now)
    last_used_at = models.DateTimeField(null=True)
    # When a request last came with this key after it had expired or been revoked.
    last_refused_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    revocation_reason = EncryptedTextField(blank=True)
    # The id of the key that a rotation issued in its place.
    replaced_by = models.CharField(max_length=16, blank=True)
    # The access app sets this while the request for the key waits for a second person.
    awaits_approval = models.BooleanField(default=False, db_default=False)

    # For a key that came with a request: the query that read it with its source and space, and what that gave.
    reading: Reading | None = None

    def __str__(self) -> str:
        return self.id

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        if self.expires_at and self.expires_at <= timezone.now():
            return "expired"
        return "pending" if self.awaits_approval else "active"


class Refusal(models.Model):
    """How often a source was refused with one code on one day. Nothing of what it sent is kept."""

    source = models.ForeignKey(Source, models.CASCADE, related_name="refusals", db_index=False)
    day = models.DateField()
    code = models.CharField(max_length=64)
    count = models.PositiveBigIntegerField()
    # This is null in rows that version 0.2.0 or earlier wrote.
    first_at = models.DateTimeField(null=True)
    last_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["source", "day", "code"], name="one_refusal_count")]

    def __str__(self) -> str:
        return f"{self.code} x {self.count}"


class Answer(models.Model):
    """The first answer to a request with an `Idempotency-Key`, kept for a day."""

    # A keyed hash of the header.
    id = models.UUIDField(primary_key=True)
    space = models.ForeignKey(Space, models.CASCADE, related_name="answers")
    # A keyed hash of the caller and the request, which shows when the header is reused for another request.
    request_key = models.UUIDField()
    status = models.PositiveSmallIntegerField()
    payload = models.BinaryField()
    created_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"Answer {self.id}"

    def body(self) -> bytes:
        return self.space.vault.decrypt(self.payload, f"answer:{self.id}")
