from collections.abc import Iterable
from uuid import UUID

import msgspec

from apps.conversations.items import StoredItem
from apps.conversations.models import Conversation
from apps.conversations.selectors import Anchor
from apps.core.db import bulk
from apps.spaces.models import Space


def ensure_conversations(space: Space, anchors: Iterable[Anchor]) -> None:
    """Needs the space's content lock, which keeps a sweep from deleting them before the commit."""
    kinds = {}
    for anchor in anchors:
        kinds[anchor.key] = anchor.kind
        if anchor.task_key:
            kinds[anchor.task_key] = Conversation.Kind.TASK
    bulk.insert_new(
        Conversation, [{"id": key, "space_id": space.id, "kind": kinds[key].value} for key in sorted(kinds)]
    )


def encrypt_message(space: Space, message_id: UUID, item: StoredItem) -> bytes:
    return space.vault.encrypt(msgspec.json.encode(item), f"message:{message_id}")
