import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("otel", "0002_trails_and_unused_spans"),
        ("scores", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="EvaluatedSpan",
            fields=[
                (
                    "score",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="scores.score",
                    ),
                ),
                ("trace_id", models.CharField(blank=True, max_length=32)),
                ("span_id", models.CharField(blank=True, max_length=16)),
                ("response", models.CharField(blank=True, max_length=16)),
                ("check_at", models.DateTimeField(db_index=True)),
            ],
        ),
    ]
