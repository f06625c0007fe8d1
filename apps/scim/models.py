from uuid import uuid4

from django.db import models
from django.utils import timezone

from apps.access.models import User


class Profile(models.Model):
    """What the identity provider has said about a person. Someone it has not mentioned has no profile."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="profile")
    # `userName` in the form that is compared. It is null once the provider has deleted the person.
    name_key = models.CharField(max_length=1024, unique=True, null=True, blank=True)
    external_id = models.CharField(max_length=320, blank=True, db_index=True)
    # The attributes of `resources.User`, as they were sent.
    attributes = models.JSONField()
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return f"Profile of {self.user_id}"


class Group(models.Model):
    """A group at the identity provider. `NIADRA_OIDC_ROLES` says which roles its members get."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    name = models.CharField(max_length=320)
    name_key = models.CharField(max_length=1024, unique=True)
    external_id = models.CharField(max_length=320, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    group = models.ForeignKey(Group, models.CASCADE, related_name="memberships", db_index=False)
    # Single sign-on reads a person's groups through this name.
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["group", "user"], name="one_membership_a_pair")]

    def __str__(self) -> str:
        return f"{self.user_id} in {self.group_id}"
