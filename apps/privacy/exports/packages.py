"""Makes a customer's package and hands it over. `removal` is how one goes."""

import hashlib
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID, uuid4

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.complaints.referrals import answer_exports
from apps.conversations.customers import all_keys_of
from apps.core.crypto.vault import Unreadable
from apps.core.days import day_of
from apps.core.db.locks import lock_content
from apps.core.errors import Conflict, NotFound
from apps.privacy.exports.archive import write_archive
from apps.privacy.exports.contents import FORMAT, PersonalData, Said
from apps.privacy.exports.gathering import Gathering
from apps.privacy.exports.receipts import write_package_receipt
from apps.privacy.models import Package, PackageKey
from apps.privacy.targets import Target
from apps.recall.readings import readers_of
from apps.spaces.models import Space

# Short, because a package can outlast by this long the turns and messages that it copies.
LIFETIME = timedelta(hours=24)
NEWEST_PACKAGES = ("-created_at", "-id")


@dataclass(frozen=True)
class Download:
    name: str
    data: bytes


@transaction.atomic
def make_package(
    space: Space, target: Target, *, language: str, referred: UUID | None = None, actor: Actor
) -> Package:
    """`referred` is the conversation whose referral this answers, which others may have taken part in."""
    # No batch of an erasure or a drop runs meanwhile, so each later one finds this package.
    lock_content(space.id, shared=True)
    found = Gathering(space, target)
    if not found.transcripts:
        raise NotFound(_("Nothing is stored that could go in a package for this person. Check the spelling."))

    unreadable = len(found.damage.rows)
    package_id, now = uuid4(), timezone.now()
    handles = all_keys_of(found.owner.keys | ({target.key} if target.is_handle else set()))
    readers = readers_of(space, handles, found.keys - found.shared_keys)
    data = PersonalData(
        FORMAT,
        package_id,
        space.project.name,
        now,
        found.owner.handles,
        found.transcripts,
        unreadable,
        readers,
    )
    archive = write_archive(data, language)
    entries = [entry for transcript in found.transcripts for entry in transcript.entries]
    messages = sum(isinstance(entry, Said) for entry in entries)
    package = space.packages.create(
        id=package_id,
        target_kind=target.kind,
        target_key=target.key,
        target_label=target.label,
        language=language,
        created_at=now,
        created_by=actor.label,
        expires_at=now + LIFETIME,
        counts={
            "conversations": len(found.transcripts),
            "shared": sum(transcript.shared for transcript in found.transcripts),
            "turns": len(entries) - messages,
            "messages": messages,
            "unreadable": unreadable,
        },
        files=archive.files,
        sha256=hashlib.sha256(archive.data).hexdigest(),
        payload=space.vault.encrypt(archive.data, _place(package_id)),
    )
    keys = sorted(found.keys | found.task_keys | handles)
    rows = [PackageKey(package=package, key=key, is_handle=key in handles) for key in keys]
    PackageKey.objects.bulk_create(rows, batch_size=500)
    # In a shared conversation, the referral may be another person's.
    answer_exports(space, (found.keys - found.shared_keys) | (found.keys & {referred}))
    write_package_receipt(package, "package.made", actor, Receipt.Kind.QUALITY, **package.counts)
    return package


def live_packages(space: Space) -> QuerySet[Package]:
    """An expired package is unreadable before the sweep reaches it."""
    return space.packages.filter(expires_at__gt=timezone.now()).defer("payload")


def package_in(space: Space, package_id: UUID) -> Package:
    if package := live_packages(space).filter(id=package_id).first():
        return package
    raise NotFound(_("This package has expired or was deleted. Make another."))


@transaction.atomic
def download(space: Space, package_id: UUID, *, actor: Actor) -> Download:
    lock_content(space.id, shared=True)
    package = package_in(space, package_id)
    try:
        data = space.vault.decrypt(package.payload, _place(package.id))
    except Unreadable:
        raise Conflict(_("This package was damaged in the database. Make another.")) from None
    write_package_receipt(package, "package.downloaded", actor, Receipt.Kind.QUALITY)
    return Download(f"personal-data-{package.id.hex[:8]}-{day_of(package.created_at)}.zip", data)


def link_signature(space: Space, package_id: UUID) -> str:
    """What a download link carries in place of a credential."""
    return space.vault.keyed_hash("package link", str(package_id)).hex


def _place(package_id: UUID) -> str:
    return f"package:{package_id}"
