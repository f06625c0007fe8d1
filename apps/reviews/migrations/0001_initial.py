import uuid

import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="AccessReview",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("as_of", models.DateTimeField()),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("started_by", models.CharField(max_length=320)),
                ("content", models.JSONField()),
                ("signed_off_at", models.DateTimeField(null=True)),
                ("signed_off_by", models.CharField(blank=True, max_length=320)),
            ],
        ),
    ]
