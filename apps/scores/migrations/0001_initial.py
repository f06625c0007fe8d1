import django.db.models.deletion
from django.db import migrations, models

import apps.core.db.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("conversations", "0010_edited_conversations"),
        ("spaces", "0005_refusal_times"),
        ("turns", "0007_sub_turn_cohorts"),
    ]

    operations = [
        migrations.CreateModel(
            name="Score",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("value", models.FloatField(null=True)),
                ("bad", models.BooleanField()),
                ("given_by", models.CharField(blank=True, max_length=320)),
                ("created_at", models.DateTimeField()),
                ("slot", models.UUIDField()),
                ("replaced", models.BooleanField(default=False)),
                ("sought_turn_id", apps.core.db.fields.CodePointCharField(blank=True, max_length=64)),
                ("check_at", models.DateTimeField(null=True)),
                (
                    "cohort",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="turns.cohort",
                    ),
                ),
                (
                    "conversation",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="scores",
                        to="conversations.conversation",
                    ),
                ),
                (
                    "space",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="scores",
                        to="spaces.space",
                    ),
                ),
                (
                    "turn",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="scores",
                        to="turns.turn",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Grade",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=64)),
                ("label", models.CharField(blank=True, max_length=64)),
                ("last_used_on", models.DateField()),
                (
                    "source",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="spaces.source",
                    ),
                ),
                (
                    "space",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="grades", to="spaces.space"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Comment",
            fields=[
                (
                    "score",
                    models.OneToOneField(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="comment",
                        serialize=False,
                        to="scores.score",
                    ),
                ),
                ("payload", models.BinaryField()),
            ],
        ),
        migrations.AddField(
            model_name="score",
            name="grade",
            field=models.ForeignKey(
                db_constraint=False,
                db_index=False,
                on_delete=django.db.models.deletion.DO_NOTHING,
                related_name="scores",
                to="scores.grade",
            ),
        ),
        migrations.CreateModel(
            name="DailyScore",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("day", models.DateField()),
                ("scores", models.BigIntegerField()),
                ("bad", models.BigIntegerField()),
                ("valued", models.BigIntegerField()),
                ("value_sum", models.FloatField()),
                (
                    "cohort",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="turns.cohort",
                    ),
                ),
                (
                    "grade",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="daily_scores",
                        to="scores.grade",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(fields=["space", "created_at", "id"], name="score_by_time"),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(fields=["grade", "bad", "created_at"], name="score_by_grade"),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(fields=["grade", "value"], name="score_by_value"),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(fields=["slot"], name="score_by_slot"),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(fields=["turn"], name="score_by_turn"),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(fields=["conversation"], name="score_by_conversation"),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(fields=["sought_turn_id"], name="score_by_sought_turn"),
        ),
        migrations.AddIndex(
            model_name="score",
            index=models.Index(
                condition=models.Q(("check_at__isnull", False)), fields=["check_at"], name="score_to_check"
            ),
        ),
        migrations.AddConstraint(
            model_name="dailyscore",
            constraint=models.UniqueConstraint(fields=("grade", "day", "cohort"), name="one_score_sum_a_day"),
        ),
    ]
