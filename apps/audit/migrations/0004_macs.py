from django.db import migrations, models

from apps.audit.models import TextListField, TextMapField


class Migration(migrations.Migration):
    dependencies = [("audit", "0003_sealed_through")]

    operations = [
        migrations.AddField("chain", "mac", models.UUIDField(null=True)),
        migrations.AddField("receipt", "mac", models.UUIDField(null=True)),
        # The columns stay as they are, so SQLite need not rebuild the table.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("receipt", "detail", TextMapField(default=dict)),
                migrations.AlterField("receipt", "item_ids", TextListField(default=list)),
            ]
        ),
    ]
