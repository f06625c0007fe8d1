from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from django.db import connection
from django.utils import timezone

from apps.audit.actors import operator
from apps.core.days import day_of
from apps.evidence.verification.days import verify_day
from apps.privacy import second_pass
from apps.turns.storage import index
from apps.turns.storage.keeping import promote
from tests.support.records import turn


def pass_on_its_own_connection():
    try:
        second_pass.run_second_pass()
    finally:
        connection.close()


@pytest.mark.postgresql
@pytest.mark.django_db(transaction=True)
def test_turn_promoted_while_the_second_pass_rewrites_it_verifies(world, pii_extra, monkeypatch):
    monkeypatch.setattr(second_pass, "name_finder", lambda: lambda texts: [[] for _text in texts])
    world.configure("recording", pii_model=True, sample_rate=0)
    world.agent.send(turn(turn_id="a", args={"to": "customer@example.com"}))
    entry_row, passes = index.entry_row, []

    with ThreadPoolExecutor(1) as pool:

        def after_reading_the_record(*arguments, **options):
            passes.append(pool.submit(pass_on_its_own_connection))
            wait(passes, timeout=2)
            return entry_row(*arguments, **options)

        monkeypatch.setattr(index, "entry_row", after_reading_the_record)
        promote(world.space, turn_ids=["a"], reason="complaint", actor=operator())
        passes[0].result()

    report = verify_day(world.space.id, day_of(timezone.now()))
    assert (report.breaks, report.counts["rewritten"]) == ([], 1)
