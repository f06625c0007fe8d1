"""Deletes packages. A package is a copy, so no legal hold keeps it, and it goes whole rather than being edited."""

from collections.abc import Iterable
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from apps.audit.actors import Actor, system
from apps.conversations.models import Message
from apps.core.chunks import in_chunks
from apps.core.db.locks import lock_content
from apps.privacy import batches
from apps.privacy.exports.receipts import write_package_receipt
from apps.privacy.models import Package, PackageKey
from apps.scores.models import Score
from apps.spaces.models import Space
from apps.turns.models import Turn


@transaction.atomic
def delete_package(space: Space, package_id: UUID, *, actor: Actor) -> None:
    lock_content(space.id)
    _delete(space.packages.filter(id=package_id), "request", actor)


def delete_packages_with(space: Space, keys: Iterable[UUID], cause: str) -> None:
    """Deletes the packages that have any of these keys. Needs the space's exclusive content lock."""
    if space.packages.exists():
        for chunk in in_chunks(keys):
            having = PackageKey.objects.filter(key__in=chunk).values("package_id")
            _delete(space.packages.filter(id__in=having), cause, system(cause))


def delete_packages_copying(space: Space, rows: QuerySet[Turn] | QuerySet[Message], cause: str) -> None:
    """For a batch that changes these turns or messages. They are not even read unless there is a package."""
    delete_packages_with(space, rows.values_list("conversation_id", flat=True), cause)


def delete_packages_with_scores(space: Space, scores: QuerySet[Score], cause: str) -> None:
    """For a batch that changes the comments or the labels of these scores."""
    keys = scores.values_list(Coalesce("turn__conversation_id", "conversation_id"), flat=True)
    delete_packages_with(space, keys.distinct(), cause)


def delete_expired_packages(space: Space, *, actor: Actor) -> None:
    expired = space.packages.filter(expires_at__lte=timezone.now())
    if expired.exists():
        with batches.locked_batch(space.id):
            _delete(expired, "expiry", actor)


def _delete(packages: QuerySet[Package], cause: str, actor: Actor) -> None:
    for package in packages.defer("payload", "target_label"):
        write_package_receipt(package, "package.deleted", actor, cause=cause)
        package.delete()
        batches.empty_write_ahead_log()
