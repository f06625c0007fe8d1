from datetime import datetime
from typing import Any
from uuid import UUID, uuid4

import msgspec
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.access.models import AccessRequest, User
from apps.access.two_person import Override
from apps.core.db.fields import EncryptedTextField
from apps.core.mail import QueuedMail
from apps.spaces import documents
from apps.spaces.models import Space


class Standing(msgspec.Struct):
    """Who invited the person who decided a diff, and who gave them their role.

    It lets an auditor see when an author created their own approver.
    """

    invited_by: str
    invited_at: datetime
    role: str
    granted_by: str
    granted_at: datetime
    approved_by: str = ""
    # What the decider's or an author's access rests on that no second person approved.
    overrides: list[Override] = []


class Diff(models.Model):
    """A proposed document. What was proposed never changes; only its decision is added."""

    class Status(models.TextChoices):
        PENDING = "pending", _("Pending")
        APPLIED = "applied", _("Applied")
        REJECTED = "rejected", _("Rejected")
        WITHDRAWN = "withdrawn", _("Withdrawn")

    id = models.UUIDField(primary_key=True, default=uuid4)
    space = models.ForeignKey(Space, models.PROTECT, related_name="diffs", db_index=False)
    type = models.CharField(max_length=32)
    # The document as it stood at `base_version`, and as proposed.
    before = models.JSONField()
    document = models.JSONField()
    base_version = models.PositiveIntegerField()
    sensitive = models.BooleanField()
    reason = EncryptedTextField()
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)

    # These say where the document came from, if it was not written by hand.
    restores_version = models.PositiveIntegerField(null=True)
    rollback_of = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    replaces = models.OneToOneField("self", models.PROTECT, null=True, related_name="replacement")
    from_sandbox = models.BooleanField(default=False)
    # The authors of the stale diffs that this one replaces, and whoever issued the token of a service account
    # that proposed it. None of them counts as the second person who must approve it.
    coauthor_ids = models.JSONField(default=list)
    # Those who could have been holding an author's account when it was proposed. Nor do they count.
    tied_ids = models.JSONField(default=list)

    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    applied_version = models.PositiveIntegerField(null=True)
    decided_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    decided_at = models.DateTimeField(null=True)
    decision_reason = EncryptedTextField(blank=True)
    # A `Standing` as it was at the decision. It is stored because roles can be removed and given again later.
    decider_standing = models.JSONField(null=True)

    # This is not stored. It is set on a diff that was returned in place of a second one like it.
    was_already_waiting = False

    class Meta:
        indexes = [
            models.Index(fields=["space", "created_at"], name="diff_by_time"),
            models.Index(fields=["space"], condition=models.Q(status="pending"), name="pending_diffs"),
        ]

    def __str__(self) -> str:
        return f"{self.type} diff {self.id}"

    @property
    def is_pending(self) -> bool:
        return self.status == self.Status.PENDING

    @property
    def is_stale(self) -> bool:
        return self.is_pending and self.space.version_of(self.type) > self.base_version

    @property
    def is_open(self) -> bool:
        """Whether it could still be approved."""
        return self.is_pending and not self.is_stale

    @property
    def changes_nothing(self) -> bool:
        return self.document == self.before

    @property
    def is_in_force(self) -> bool:
        return self.applied_version == self.space.version_of(self.type)

    @property
    def author_ids(self) -> set[UUID]:
        return {self.author_id, *map(UUID, self.coauthor_ids)}

    @property
    def type_name(self) -> str:
        return str(documents.NAMES[self.type])

    @property
    def sides(self) -> tuple[Any, Any]:
        """The document before, and as proposed."""
        return documents.parse(self.type, self.before), documents.parse(self.type, self.document)

    @property
    def standing(self) -> Standing | None:
        return msgspec.convert(self.decider_standing, Standing | None)


Topic = Diff | AccessRequest


class AboutATopic(models.Model):
    """Belongs to either a diff or a request."""

    diff = models.ForeignKey(Diff, models.CASCADE, null=True, related_name="%(class)ss")
    request = models.ForeignKey(AccessRequest, models.CASCADE, null=True, related_name="%(class)ss")

    class Meta:
        abstract = True

    @property
    def topic(self) -> Topic:
        topic = self.diff or self.request
        assert topic, "one of the two is always set"
        return topic


def about(topic: Topic) -> dict[str, Any]:
    """Returns the field that ties a row to this topic, to create or filter by."""
    return {"diff" if isinstance(topic, Diff) else "request": topic}


class Comment(AboutATopic):
    id = models.UUIDField(primary_key=True, default=uuid4)
    author = models.ForeignKey(User, models.PROTECT, related_name="+")
    text = EncryptedTextField()
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Comment on {self.topic}"


class Unread(AboutATopic):
    """Marks a topic that has news since a person who takes part in it last opened it."""

    reader = models.ForeignKey(User, models.CASCADE, related_name="+", db_index=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["reader", "diff"], name="one_unread_mark_a_diff"),
            models.UniqueConstraint(fields=["reader", "request"], name="one_unread_mark_a_request"),
        ]

    def __str__(self) -> str:
        return f"Unread activity on {self.topic}"


class Notice(AboutATopic, QueuedMail):
    """An e-mail that waits to be sent. Its text is made when it is sent, from the topic as it is then."""

    class Kind(models.TextChoices):
        PROPOSED = "proposed"
        DECIDED = "decided"
        COMMENTED = "commented"
        COUNTING_DOWN = "counting_down"
        OBJECTED = "objected"
        LINK_USED = "link_used"

    recipient = models.ForeignKey(User, models.CASCADE, related_name="+")
    kind = models.CharField(max_length=16, choices=Kind)

    def __str__(self) -> str:
        return f"{self.topic} ({self.kind})"
