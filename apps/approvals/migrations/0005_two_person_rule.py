import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("access", "0005_two_person_rule"),
        ("approvals", "0004_unread"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RenameField(
            model_name="diff",
            old_name="earlier_author_ids",
            new_name="coauthor_ids",
        ),
        migrations.AddField(
            model_name="comment",
            name="request",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="%(class)ss",
                to="access.accessrequest",
            ),
        ),
        migrations.AddField(
            model_name="diff",
            name="tied_ids",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="notice",
            name="request",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="%(class)ss",
                to="access.accessrequest",
            ),
        ),
        migrations.AddField(
            model_name="unread",
            name="request",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="%(class)ss",
                to="access.accessrequest",
            ),
        ),
        migrations.AlterField(
            model_name="comment",
            name="diff",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="%(class)ss",
                to="approvals.diff",
            ),
        ),
        migrations.AlterField(
            model_name="notice",
            name="diff",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="%(class)ss",
                to="approvals.diff",
            ),
        ),
        migrations.AlterField(
            model_name="notice",
            name="kind",
            field=models.CharField(
                choices=[
                    ("proposed", "Proposed"),
                    ("decided", "Decided"),
                    ("commented", "Commented"),
                    ("counting_down", "Counting Down"),
                    ("objected", "Objected"),
                    ("link_used", "Link Used"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="unread",
            name="diff",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="%(class)ss",
                to="approvals.diff",
            ),
        ),
        migrations.AddConstraint(
            model_name="unread",
            constraint=models.UniqueConstraint(
                fields=("reader", "request"), name="one_unread_mark_a_request"
            ),
        ),
    ]
