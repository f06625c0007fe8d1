from django.db import migrations, models
from django.utils import timezone


class Migration(migrations.Migration):
    dependencies = [("access", "0003_language")]

    operations = [
        migrations.AddField("personaltoken", "last_used_at", models.DateTimeField(null=True)),
        # Only the tokens that exist now get this default.
        migrations.AddField(
            "personaltoken",
            "use_noted_since",
            models.DateTimeField(null=True, default=timezone.now),
            preserve_default=False,
        ),
    ]
