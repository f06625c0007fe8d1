"""Makes each hold on a handle cover all of that customer's spellings, as a new hold does."""

import re
from contextlib import suppress

from django.db import migrations
from django.db.models import Q

from apps.conversations.customers import conversations_named_after
from apps.conversations.handles import Handle, handle_key
from apps.conversations.identity import standard
from apps.conversations.selectors import open_handle
from apps.core.chunks import in_chunks
from apps.core.crypto.vault import Unreadable
from apps.spaces.models import Space

_LABEL = re.compile(r"(.*) \(([a-z_]+)(?:, (.*))?\)")


def widen_holds(apps, schema_editor):
    holds = apps.get_model("privacy", "LegalHold").objects
    links = apps.get_model("conversations", "HandleLink").objects
    for hold in holds.filter(target_kind="handle").only("space_id", "target_key", "released_at"):
        # Only its data key is used, so no row of today's model is read.
        space = Space(id=hold.space_id)
        keys, named = {hold.target_key}, set()
        with suppress(Unreadable):
            link = links.filter(handle_key=hold.target_key).first()
            handle = open_handle(space, link) if link else _from_label(hold.target_label)
            if handle_key(space, handle) == hold.target_key:
                keys.add(key := handle_key(space, standard(handle)))
                holds.filter(id=hold.id).update(target_key=key)
                named = conversations_named_after(space, standard(handle))
        if not hold.released_at:
            _mark_held(apps, hold.space_id, keys, named)


def _from_label(label):
    if parts := _LABEL.fullmatch(label):
        return Handle(parts[2], parts[1], parts[3])
    return Handle("email" if "@" in label else "phone_e164", label)


def _mark_held(apps, space_id, keys, named):
    links, marks, conversations, aliases = (
        apps.get_model("conversations", name).objects
        for name in ("HandleLink", "HandleMark", "Conversation", "Alias")
    )
    keys = keys | set(links.filter(handle_key__in=keys).values_list("customer_key", flat=True)) - {None}
    for key in keys:
        marks.update_or_create(id=key, space_id=space_id, defaults={"held": True})

    theirs = links.filter(Q(handle_key__in=keys) | Q(customer_key__in=keys))
    held, fresh = set(), named | set(theirs.values_list("conversation_id", flat=True))
    while fresh:
        held |= fresh
        pairs = [
            pair
            for chunk in in_chunks(fresh)
            for pair in aliases.filter(Q(alias_key__in=chunk) | Q(conversation_id__in=chunk)).values_list(
                "alias_key", "conversation_id"
            )
        ]
        fresh = {key for pair in pairs for key in pair} - held
    for chunk in in_chunks(held):
        rows = [conversations.model(id=key, space_id=space_id, kind="conversation") for key in chunk]
        conversations.bulk_create(rows, ignore_conflicts=True)
        conversations.filter(id__in=chunk).update(held=True)


class Migration(migrations.Migration):
    dependencies = [("privacy", "0003_replacements"), ("conversations", "0005_key_stored_links")]
    operations = [migrations.RunPython(widen_holds, migrations.RunPython.noop)]
