from typing import Any
from uuid import UUID, uuid4

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.translation import gettext_lazy as _
from guardian.models import UserObjectPermissionAbstract

from apps.core.db.fields import EncryptedTextField
from apps.spaces.models import Key, Source, Space


class User(AbstractBaseUser):
    """A person. Their grants alone decide what they may do: there is no staff or superuser flag."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    email = models.EmailField(max_length=320, unique=True)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(default=timezone.now)
    deactivated_at = models.DateTimeField(null=True)
    invited_by = models.CharField(max_length=320)
    # The language in which they last read a page. Their mail is written in it.
    language = models.CharField(max_length=16, default="en", db_default="en")
    # Adding 1 to it ends all their sessions, and any sign-in that is still waiting for its second factor.
    session_epoch = models.PositiveIntegerField(default=0)

    # A service account has only tokens. It can propose changes, and never approve them.
    is_service = models.BooleanField(default=False, db_default=False)

    objects = BaseUserManager()

    USERNAME_FIELD = EMAIL_FIELD = "email"

    def get_session_auth_hash(self) -> str:
        credentials = f"{self.session_epoch}:{self.password}"
        return salted_hmac("niadra-console/session", credentials, algorithm="sha256").hexdigest()


class Identity(models.Model):
    """Links a person to their account at the single sign-on provider. We keep none of its other claims."""

    user = models.OneToOneField(User, models.CASCADE, related_name="identity")
    issuer = models.CharField(max_length=512)
    subject = models.CharField(max_length=255)
    last_login_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_person_an_identity")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class Grant(UserObjectPermissionAbstract):
    """A role on the organisation, a space or a source, and who gave it."""

    granted_by = models.CharField(max_length=320)
    granted_at = models.DateTimeField(default=timezone.now)
    # True if the role came from a group at the provider. Such roles are updated at each single sign-on.
    from_sso = models.BooleanField(default=False)
    # Who approved the request for it, if it took one.
    approved_by = models.TextField(blank=True, default="", db_default="")

    class Meta(UserObjectPermissionAbstract.Meta):
        abstract = False


class Tie(models.Model):
    """Says that `holder` could be holding the account of `user`, usually because they saw its password link."""

    user = models.ForeignKey(User, models.CASCADE, related_name="ties", db_index=False)
    holder = models.ForeignKey(User, models.CASCADE, related_name="+")
    # The ids of the spaces where a second person has confirmed that the account is someone else's.
    cleared_in = models.JSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "holder"], name="one_tie_a_pair")]

    def __str__(self) -> str:
        return f"Tie of {self.user_id} to {self.holder_id}"

    def holds_in(self, space: Space) -> bool:
        return str(space.id) not in self.cleared_in


class AccessRequest(models.Model):
    """A change of access that waits for a second person. It is about a person, a key or a source."""

    class Kind(models.TextChoices):
        ROLES = "roles"
        LINK = "password_link"
        SECOND_FACTOR = "second_factor_reset"
        REACTIVATION = "reactivation"
        SSO_UNLINK = "sso_unlink"
        KEY = "admin_key"
        WIDER_RECALL = "wider_recall"
        # The console opens these itself, to end a tie. Their author is the tie's holder.
        CONFIRMATION = "confirmation"

    class Status(models.TextChoices):
        PENDING = "pending", _("Pending")
        APPLIED = "applied", _("Applied")
        REJECTED = "rejected", _("Rejected")
        WITHDRAWN = "withdrawn", _("Withdrawn")

    class AppliedBy(models.TextChoices):
        APPROVAL = "approval"
        TIME = "time"
        OPERATOR = "operator"

    id = models.UUIDField(primary_key=True, default=uuid4)
    kind = models.CharField(max_length=32, choices=Kind)
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    # Those who could have been holding the author's account when the request was made.
    tied_ids = models.JSONField(default=list)
    subject = models.ForeignKey(User, models.PROTECT, null=True, related_name="requests")
    key = models.ForeignKey(Key, models.PROTECT, null=True, related_name="requests")
    source = models.ForeignKey(Source, models.PROTECT, null=True, related_name="requests")
    # The source's `RECALL_FIELDS` when it was asked for, under "before", and as asked for, under "after".
    source_change = models.JSONField(null=True)
    # The bindings that it would add.
    roles = models.JSONField(default=list)
    reason = EncryptedTextField(blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    # When it applies by itself. This is set only while nobody can decide it.
    applies_at = models.DateTimeField(null=True)
    objected_at = models.DateTimeField(null=True)

    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    applied_by = models.CharField(max_length=16, choices=AppliedBy, blank=True)
    decided_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    decided_by_label = models.CharField(max_length=320, blank=True)
    decided_at = models.DateTimeField(null=True)
    decision_reason = EncryptedTextField(blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["created_at"], condition=models.Q(status="pending"), name="pending_requests")
        ]

    def __str__(self) -> str:
        return f"{self.kind} request {self.id}"

    @property
    def is_pending(self) -> bool:
        return self.status == self.Status.PENDING

    @property
    def source_before(self) -> dict[str, Any]:
        return self.source_change["before"] if self.source_change else {}

    @property
    def source_after(self) -> dict[str, Any]:
        return self.source_change["after"] if self.source_change else {}

    @property
    def author_ids(self) -> set[UUID]:
        return {self.author_id, *map(UUID, self.tied_ids)}


class Consent(models.Model):
    """A space's part in a request. A role on the whole organisation needs every ruled space to agree."""

    request = models.ForeignKey(AccessRequest, models.CASCADE, related_name="consents", db_index=False)
    space = models.ForeignKey(Space, models.PROTECT, related_name="+")
    given_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    given_at = models.DateTimeField(null=True)
    # Each `Override` that the approver's or the author's access rested on when it was given.
    overrides = models.JSONField(default=list)
    # The receipt of the request's decision, in this space's chain.
    receipt_id = models.UUIDField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["request", "space"], name="one_consent_a_space")]

    def __str__(self) -> str:
        return f"Consent of {self.space_id} to {self.request_id}"


class Invitation(models.Model):
    """A one-use link that sets a password. With no user, it creates the first admin."""

    fingerprint = models.CharField(max_length=64, unique=True)
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="invitations")
    expires_at = models.DateTimeField()
    # The actor who issued the link. They saw it, so they could have used it themselves.
    issuer = models.JSONField(null=True)
    is_reset = models.BooleanField(default=False)
    # The link does not work while this request is pending.
    request = models.ForeignKey(AccessRequest, models.PROTECT, null=True, related_name="links")

    def __str__(self) -> str:
        return f"Invitation of {self.user or 'the first admin'}"


class PersonalToken(models.Model):
    """Lets a person use the API in one space, with the roles they hold at the time of each request."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    fingerprint = models.CharField(max_length=64, unique=True)
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    space = models.ForeignKey(Space, models.PROTECT, related_name="+")
    label = models.CharField(max_length=256, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)
    # For a service account's token, the person who was shown it. They are an author of what it proposes.
    issued_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    last_used_at = models.DateTimeField(null=True)
    # Version 0.2.0 did not note a token's use. For its tokens, this is when the console was upgraded.
    use_noted_since = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Token of {self.user}"

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at <= timezone.now() else "active"


class AccessChange(models.Model):
    """One line of a person's access history."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    user = models.ForeignKey(User, models.PROTECT, related_name="access_changes")
    kind = models.CharField(max_length=32)
    actor_id = models.CharField(max_length=64)
    actor_label = models.CharField(max_length=320)
    reason = EncryptedTextField(blank=True)
    detail = models.JSONField(default=dict)
    at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = [models.Index(fields=["actor_id", "at"], name="access_change_by_actor")]

    def __str__(self) -> str:
        return f"{self.kind} of {self.user_id}"
