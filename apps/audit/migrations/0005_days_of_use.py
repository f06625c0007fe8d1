from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0004_macs"),
    ]

    operations = [
        migrations.CreateModel(
            name="DayOfUse",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("credential", models.CharField(max_length=36)),
                ("day", models.DateField()),
                ("previous_at", models.DateTimeField(null=True)),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("credential", "day"), name="one_day_of_use")],
            },
        ),
    ]
