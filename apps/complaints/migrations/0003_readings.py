from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("complaints", "0002_export_referrals"),
        ("conversations", "0012_messages_by_time"),
        ("spaces", "0007_two_person_rule"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="referral",
            name="one_waiting_referral",
        ),
        migrations.AddField(
            model_name="referral",
            name="granted_by",
            field=models.CharField(blank=True, db_default="", default="", max_length=320),
        ),
        migrations.AddField(
            model_name="referral",
            name="readable_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="referral",
            name="reader_id",
            field=models.CharField(blank=True, db_default="", default="", max_length=36),
        ),
        migrations.AlterField(
            model_name="referral",
            name="kind",
            field=models.CharField(
                choices=[
                    ("hold", "Legal hold"),
                    ("erasure", "Erasure"),
                    ("export", "Copy of their data"),
                    ("reading", "Leave to read its messages"),
                ],
                max_length=16,
            ),
        ),
        migrations.AddConstraint(
            model_name="referral",
            constraint=models.UniqueConstraint(
                condition=models.Q(("status", "waiting")),
                fields=("conversation", "kind", "reader_id"),
                name="one_waiting_referral",
            ),
        ),
    ]
