"""Gives the links that earlier releases stored their `customer_key` and `value_key`."""

from collections import defaultdict
from contextlib import suppress

from django.db import migrations
from django.db.models import Q

from apps.conversations.identity import link_keys
from apps.conversations.selectors import open_handle
from apps.core.chunks import in_chunks
from apps.core.crypto.vault import Unreadable
from apps.spaces.models import Space


def key_links(apps, schema_editor):
    links = apps.get_model("conversations", "HandleLink").objects
    for ids in in_chunks(list(links.values_list("id", flat=True)), 500):
        batch = list(links.filter(id__in=ids).select_related("conversation"))
        senders = _only_senders(apps, {link.conversation_id for link in batch})
        for link in batch:
            # Only its data key is used, so no row of today's model is read.
            space = Space(id=link.conversation.space_id)
            with suppress(Unreadable):
                keys = link_keys(space, open_handle(space, link), senders.get(link.conversation_id))
                link.customer_key, link.value_key = keys.customer_key, keys.value_key
        changed = [link for link in batch if link.customer_key or link.value_key]
        links.bulk_update(changed, ["customer_key", "value_key"])


def _only_senders(apps, keys):
    """A link does not say who sent it, but that is known where all the messages came from one source."""
    messages = apps.get_model("conversations", "Message").objects
    rows = messages.filter(Q(conversation_id__in=keys) | Q(task_id__in=keys))
    names = defaultdict(set)
    for conversation, task, name in rows.values_list("conversation_id", "task_id", "source__name").distinct():
        names[conversation].add(name)
        names[task].add(name)
    return {key: found.pop() for key, found in names.items() if len(found) == 1}


class Migration(migrations.Migration):
    dependencies = [("conversations", "0004_customer_keys")]
    operations = [migrations.RunPython(key_links, migrations.RunPython.noop)]
