from uuid import uuid4

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.utils import timezone
from django.utils.crypto import salted_hmac
from guardian.models import UserObjectPermissionAbstract

from apps.core.db.fields import EncryptedTextField
from apps.spaces.models import Space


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

    class Meta(UserObjectPermissionAbstract.Meta):
        abstract = False


class Invitation(models.Model):
    """A one-use link that sets a password. With no user, it creates the first admin."""

    fingerprint = models.CharField(max_length=64, unique=True)
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="invitations")
    expires_at = models.DateTimeField()
    # The actor who issued the link. They saw it, so they could have used it themselves.
    issuer = models.JSONField(null=True)
    is_reset = models.BooleanField(default=False)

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
