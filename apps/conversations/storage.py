"""The digests by which a message is sealed, and the only ways in which a stored message changes or goes."""

import hashlib
from collections.abc import Sequence
from uuid import UUID

from django.db.models import QuerySet

from apps.audit.actors import Actor
from apps.audit.services import Act, deletion, write_receipts
from apps.conversations.items import StoredItem
from apps.conversations.models import ChangedRows, Message, MessageEntry
from apps.conversations.selectors import decrypt_message
from apps.conversations.services import encrypt_message
from apps.core.chunks import in_chunks
from apps.core.crypto.canonical import raw_digest
from apps.core.days import hashed_time
from apps.core.db import bulk
from apps.spaces.models import Space


def hashed_fields(message: Message) -> dict[str, str | None]:
    """The columns that never change. None of them says anything of the text."""
    return {
        "message_id": str(message.id),
        "space_id": str(message.space_id),
        "source_id": str(message.source_id),
        "conversation_key": str(message.conversation_id),
        "task_key": str(message.task_id) if message.task_id else None,
        "kind": message.kind,
        "occurred_at": hashed_time(message.occurred_at),
        "arrived_at": hashed_time(message.arrived_at),
    }


def index_digest(message: Message) -> bytes:
    return raw_digest(hashed_fields(message))


def record_json(space: Space, message: Message) -> bytes:
    """The stored item, with a salt.

    Its digest outlives an erasure, and must not confirm a guess at the text. The salt is a keyed hash of the
    ciphertext, which has a random nonce. Once that is gone, not even the master key gives the salt back.
    """
    salt = space.vault.keyed_hash("message salt", hashlib.sha256(message.payload).hexdigest())
    item = decrypt_message(space.vault, message.id, message.payload)
    return b'{"salt":"%b","item":%b}' % (salt.hex.encode(), item)


def record_digest(space: Space, message: Message) -> bytes:
    return hashlib.sha256(record_json(space, message)).digest()


def rewrite_messages(
    space: Space, rewrites: Sequence[tuple[Message, StoredItem]], *, cause: str, actor: Actor
) -> None:
    """Needs the space's exclusive content lock. A sealed message gets a receipt with both its digests."""
    sealed = MessageEntry.objects.only("pk").in_bulk([message.id for message, _item in rewrites])
    acts = []
    for message, item in rewrites:
        before = record_digest(space, message) if message.id in sealed else None
        message.payload = encrypt_message(space, message.id, item)
        if before:
            detail = {"cause": cause, "before": before.hex(), "after": record_digest(space, message).hex()}
            target = f"message:{message.id}"
            acts.append(Act("message.rewritten", target, detail, conversation_key=message.conversation_id))
    bulk.set_each(Message, "payload", {message.id: message.payload for message, _item in rewrites})
    ChangedRows.note(space, ChangedRows.Kind.MESSAGES, (message.number for message, _item in rewrites))
    write_receipts(space.id, acts, actor=actor)


def delete_messages(
    space: Space, messages: QuerySet[Message], *, cause: str, target: str = "messages", actor: Actor
) -> int:
    """Needs the space's content lock. As with turns, the receipt does not excuse a row that was altered."""
    deleted, acts = 0, []
    # They are locked first, or the indexing job could number one unnoticed and keep its words.
    numbers = dict(messages.select_for_update(of=["self"]).values_list("id", "number"))
    ChangedRows.note(space, ChangedRows.Kind.MESSAGES, numbers.values())
    for ids in in_chunks(numbers):
        if entries := MessageEntry.objects.in_bulk(ids):
            acts.append(_deletion_of(entries, cause, target))
            MessageEntry.objects.filter(pk__in=entries).delete()
        deleted += Message.objects.filter(id__in=ids).delete()[1].get(Message._meta.label, 0)
    write_receipts(space.id, acts, actor=actor)
    return deleted


def _deletion_of(entries: dict[UUID, MessageEntry], cause: str, target: str) -> Act:
    rows = Message.objects.filter(id__in=entries).defer("payload")
    unaltered = {row.id for row in rows if index_digest(row) == entries[row.id].digest}
    return deletion(
        "messages.deleted",
        target,
        [(entry.day, entry.digest) for key, entry in entries.items() if key in unaltered],
        damaged=[str(key) for key in entries if key not in unaltered],
        detail={"cause": cause, "deleted": len(entries)},
    )
