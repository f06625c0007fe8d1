import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from tests.support.world import World


@pytest.mark.django_db(transaction=True)
def test_answers_stored_without_a_space_get_the_one_whose_key_opens_them():
    world, before = World(), ("api", "0001_initial")
    old = MigrationExecutor(connection).migrate([before]).apps.get_model("api", "Answer")
    for space in (world.space, world.production):
        key = space.vault.keyed_hash("idempotency", "k")
        payload = space.vault.encrypt(space.slug.encode(), f"answer:{key}")
        old.objects.create(id=key, request_key=key, status=200, payload=payload, created_at=timezone.now())

    executor = MigrationExecutor(connection)
    executor.migrate(executor.loader.graph.leaf_nodes())

    assert [answer.body() for answer in world.space.answers.all()] == [b"acme-sandbox"]
    assert [answer.body() for answer in world.production.answers.all()] == [b"acme"]
