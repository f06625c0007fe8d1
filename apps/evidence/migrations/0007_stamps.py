from django.db import migrations, models

from apps.core.db.operations import append_only


class Migration(migrations.Migration):
    dependencies = [
        ("evidence", "0006_first_macs"),
    ]

    operations = [
        migrations.CreateModel(
            name="StampOutage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("cause", models.CharField(max_length=500)),
                ("tried_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Stamp",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("chain_id", models.UUIDField()),
                ("day", models.DateField()),
                ("answer", models.BinaryField()),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("chain_id", "day"), name="one_stamp_a_seal")],
            },
        ),
        append_only("evidence_stamp"),
    ]
