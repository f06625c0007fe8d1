"""Links the receipts that earlier releases wrote to their conversations, as far as that can still be known."""

from contextlib import suppress
from uuid import UUID

from django.db import migrations

from apps.core.chunks import in_chunks

_LISTING_TURNS = (
    *("turns.read", "turns.searched", "turns.promoted", "conversation.read", "case.exported"),
    *("replay.notes_read", "scenario.turns_read", "scenario.created"),
)


def link_receipts(apps, schema_editor):
    links = apps.get_model("conversations", "ReceiptLink")
    for space_id in apps.get_model("spaces", "Space").objects.values_list("id", flat=True):
        receipts = apps.get_model("audit", "Receipt").objects.filter(chain_id=space_id)
        if not (until := receipts.order_by("-seq").values_list("at", flat=True).first()):
            continue
        apps.get_model("conversations", "UnlinkedPeriod").objects.create(space_id=space_id, until=until)
        for seq, items in receipts.filter(action="conversations.looked_up").values_list("seq", "item_ids"):
            with suppress(ValueError):
                rows = [links(space_id=space_id, key=UUID(item), seq=seq) for item in _texts(items)]
                links.objects.bulk_create(rows, batch_size=500, ignore_conflicts=True)
        listing = receipts.filter(action__in=_LISTING_TURNS)
        for seqs in in_chunks(list(listing.values_list("seq", flat=True)), 200):
            batch = list(receipts.filter(seq__in=seqs).values_list("seq", "conversation_key", "item_ids"))
            keys = _keys_by_item(
                apps, space_id, {item for _seq, _key, items in batch for item in _texts(items)}
            )
            rows = [
                links(space_id=space_id, key=key, seq=seq)
                for seq, own_key, items in batch
                for key in {key for item in _texts(items) for key in keys.get(item, ())} - {own_key, None}
            ]
            links.objects.bulk_create(rows, batch_size=500, ignore_conflicts=True)


def _texts(items):
    """A damaged receipt may hold anything here."""
    return [item for item in items if isinstance(item, str)] if isinstance(items, list) else []


def _keys_by_item(apps, space_id, items):
    """The conversation and the task of each of these turns that is still stored."""
    keys = {}
    for chunk in in_chunks(items):
        turns = apps.get_model("turns", "Turn").objects.filter(space_id=space_id, turn_id__in=chunk)
        keys |= {row[0]: row[1:] for row in turns.values_list("turn_id", "conversation_id", "task_id")}
    return keys


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0006_receipt_links"),
        ("audit", "0003_sealed_through"),
        ("turns", "0004_kept_turns_by_time"),
    ]
    operations = [migrations.RunPython(link_receipts, migrations.RunPython.noop)]
