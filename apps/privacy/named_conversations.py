"""Ties a customer to the conversations whose id is that customer's phone number or e-mail address.

Many agents name a conversation that way and send no handle at all. Intake does not examine conversation ids,
so the link is made when someone first asks about the customer.
"""

from django.db import transaction
from django.db.models import Exists, OuterRef

from apps.conversations.customers import conversations_named_after, link_row, links_of
from apps.conversations.handles import Handle
from apps.conversations.identity import link_keys
from apps.conversations.models import HandleLink, Message
from apps.core.db import bulk
from apps.core.db.locks import lock_content
from apps.spaces.models import Space
from apps.turns.models import Turn


def link_named_conversations(space: Space, handle: Handle) -> bool:
    """`handle` is in its standard spelling. Returns whether there was anything new to link."""
    keys = link_keys(space, handle, None)
    turns, messages = (
        Exists(rows.filter(conversation_id=OuterRef("id"))) for rows in (Turn.objects, Message.objects)
    )
    unlinked = (
        # An empty conversation is left out. It may be an erased one, whose handle must not be stored again.
        space.conversations.filter(turns | messages, id__in=conversations_named_after(space, handle))
        .exclude(Exists(links_of([keys.handle_key]).filter(conversation_id=OuterRef("id"))))
        .values_list("id", flat=True)
    )
    if not unlinked.exists():
        return False
    with transaction.atomic():
        lock_content(space.id, shared=True)
        bulk.insert_new(HandleLink, [link_row(space, handle, keys, key) for key in unlinked.order_by("id")])
    return True
