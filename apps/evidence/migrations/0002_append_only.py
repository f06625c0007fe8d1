from django.db import migrations

from apps.core.db.operations import append_only


class Migration(migrations.Migration):
    dependencies = [("evidence", "0001_initial")]
    operations = [
        append_only("evidence_seal"),
        append_only("evidence_sealleaves"),
    ]
