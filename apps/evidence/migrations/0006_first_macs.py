"""Gives a MAC to the receipts, chains and kept turns that an earlier release stored, once."""

from typing import Any

from django.conf import settings
from django.db import migrations

from apps.audit.models import chain_mac, receipt_mac
from apps.core.crypto.vault import rewrap_data_keys, wrapped_before_macs
from apps.core.db import bulk
from apps.core.db.operations import allow_updates, append_only
from apps.turns.storage.macs import row_mac

CHUNK = 2000


def add_macs(apps: Any, _editor: Any) -> None:
    # Anyone with the database can make a migration run again, and must not get forged rows signed that way.
    if not wrapped_before_macs():
        return
    chains = apps.get_model("audit", "Chain")
    bulk.set_each(chains, "mac", {chain.id: chain_mac(chain) for chain in chains.objects.all()})
    receipts = apps.get_model("audit", "Receipt").objects.values("id", "hash")
    _fill(receipts, lambda row: receipt_mac(row["hash"]))
    _fill(apps.get_model("turns", "Turn").objects.filter(kept_at__isnull=False).values(), row_mac)
    rewrap_data_keys(settings.MASTER_KEY)


def _fill(rows: Any, mac_of: Any) -> None:
    last = 0
    while chunk := list(rows.filter(id__gt=last).order_by("id")[:CHUNK]):
        bulk.set_each(rows.model, "mac", {row["id"]: mac_of(row) for row in chunk})
        last = chunk[-1]["id"]


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0004_macs"),
        ("core", "0002_job_runs"),
        ("evidence", "0005_message_leaves"),
        ("turns", "0006_mac"),
    ]

    operations = [
        allow_updates("audit_receipt"),
        migrations.RunPython(add_macs, migrations.RunPython.noop),
        append_only("audit_receipt"),
    ]
