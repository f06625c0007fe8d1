from django.db import migrations, models

from apps.core.db.operations import append_only


class Migration(migrations.Migration):
    dependencies = [
        ("evidence", "0004_check_of_seal"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="sealleaves",
            name="one_run_a_position",
        ),
        migrations.AddField(
            model_name="sealleaves",
            name="part",
            field=models.CharField(default="turns", max_length=16),
        ),
        migrations.AddConstraint(
            model_name="sealleaves",
            constraint=models.UniqueConstraint(
                fields=("chain_id", "day", "part", "position"), name="one_run_a_place"
            ),
        ),
        append_only("evidence_sealleaves"),
    ]
