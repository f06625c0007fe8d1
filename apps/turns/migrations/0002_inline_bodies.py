from django.db import migrations

from apps.core.db.operations import on_postgresql


class Migration(migrations.Migration):
    dependencies = [("turns", "0001_initial")]
    # Ciphertext does not compress, and a usual body is cheaper in its row than in a TOAST table.
    operations = [
        on_postgresql(
            "ALTER TABLE turns_turnbody SET (toast_tuple_target = 8160), "
            "ALTER frame SET STORAGE EXTERNAL, ALTER contents SET STORAGE EXTERNAL"
        )
    ]
