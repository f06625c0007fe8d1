import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("complaints", "0002_export_referrals"),
        ("conversations", "0012_messages_by_time"),
        ("spaces", "0007_two_person_rule"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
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
        migrations.CreateModel(
            name="ReferralMail",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("due_at", models.DateTimeField(db_index=True)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                (
                    "recipient",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "referral",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="mails",
                        to="complaints.referral",
                    ),
                ),
            ],
            options={"abstract": False},
        ),
    ]
