from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("conversations", "0009_erased_keys"),
    ]

    operations = [
        migrations.AddField(
            model_name="conversation",
            name="edited_at",
            field=models.DateTimeField(null=True),
        ),
    ]
