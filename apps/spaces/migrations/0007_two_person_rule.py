from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("spaces", "0006_time_zone"),
    ]

    operations = [
        migrations.AddField(
            model_name="key",
            name="awaits_approval",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="space",
            name="two_person_since",
            field=models.DateTimeField(null=True),
        ),
    ]
