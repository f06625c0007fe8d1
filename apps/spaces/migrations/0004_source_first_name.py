from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("spaces", "0003_answers"),
    ]

    operations = [
        migrations.AddField(
            model_name="source",
            name="first_name",
            field=models.CharField(blank=True, db_default="", default="", max_length=256),
        ),
    ]
