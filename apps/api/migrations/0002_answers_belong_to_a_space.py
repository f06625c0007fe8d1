from django.db import migrations

from apps.core.crypto.vault import Unreadable, vault_of


def give_each_answer_its_space(apps, _schema_editor):
    """An old answer did not name its space, but only that space's key decrypts it."""
    space_ids = list(apps.get_model("spaces", "Space").objects.values_list("id", flat=True))
    for old in apps.get_model("api", "Answer").objects.values().iterator():
        for space_id in space_ids:
            try:
                vault_of(space_id).decrypt(old["payload"], f"answer:{old['id']}")
            except Unreadable:
                continue
            apps.get_model("spaces", "Answer").objects.create(space_id=space_id, **old)


class Migration(migrations.Migration):
    dependencies = [("api", "0001_initial"), ("spaces", "0003_answers")]

    operations = [
        migrations.RunPython(give_each_answer_its_space, migrations.RunPython.noop),
        migrations.DeleteModel(name="Answer"),
    ]
