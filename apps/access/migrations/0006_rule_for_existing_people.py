"""Brings the two-person rule into force wherever two approvers have already been seen.

People who have been seen are taken as they are in those spaces. Everywhere else, and for anyone whose link is
still open, the account is tied to whoever was shown its link.
"""

from django.db import migrations
from django.db.models import Q
from django.utils import timezone


def start_the_rule(apps, schema_editor):
    User, Grant, Tie = (apps.get_model("access", name) for name in ("User", "Grant", "Tie"))
    production = apps.get_model("spaces", "Space").objects.filter(environment="production")
    # Earlier versions did not note a token's use, so having one counts as having used it.
    has_been_here = Q(last_login__isnull=False) | Q(tokens__isnull=False)
    seen = set(User.objects.filter(has_been_here).values_list("id", flat=True))

    approving = Grant.objects.filter(permission__codename__in=["admin", "security"], user__is_active=True)
    ruled = []
    for space in production:
        reach = Q(content_type__model="organisation") | Q(object_pk=str(space.id))
        if len(seen.intersection(approving.filter(reach).values_list("user_id", flat=True))) >= 2:
            ruled.append(str(space.id))
    production.filter(id__in=ruled).update(two_person_since=timezone.now())

    cleared_in = {}
    changes = apps.get_model("access", "AccessChange").objects.filter(kind__in=["invited", "password_reset"])
    is_ruled_everywhere = bool(ruled) and len(ruled) == production.count()
    for user_id, actor_id in changes.values_list("user_id", "actor_id"):
        if not (user_id in seen and is_ruled_everywhere):
            cleared_in[user_id, actor_id] = ruled if user_id in seen else []
    links = apps.get_model("access", "Invitation").objects.filter(expires_at__gt=timezone.now())
    for user_id, issuer in links.values_list("user_id", "issuer"):
        if issuer:
            cleared_in[user_id, issuer["id"]] = []

    people = {str(user_id) for user_id in User.objects.values_list("id", flat=True)}
    Tie.objects.bulk_create(
        Tie(user_id=user_id, holder_id=holder_id, cleared_in=spaces)
        for (user_id, holder_id), spaces in cleared_in.items()
        if holder_id in people and holder_id != str(user_id)
    )


class Migration(migrations.Migration):
    dependencies = [("access", "0005_two_person_rule")]

    operations = [migrations.RunPython(start_the_rule, migrations.RunPython.noop)]
