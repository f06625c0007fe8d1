from datetime import UTC, datetime

import pytest
from django.db import IntegrityError, connection, connections, transaction

from apps.core.db import bulk, round_trips
from apps.core.db.postgresql import prepared
from apps.core.db.round_trips import atomic_in_few_round_trips
from apps.core.models import JobRun

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.postgresql]

NOON = datetime(2026, 5, 1, 12, tzinfo=UTC)


def add(name):
    round_trips.execute("INSERT INTO core_jobrun (name, finished_at) VALUES (%s, %s)", [name, NOON])


def committed():
    other = connections.create_connection("default")
    try:
        with other.cursor() as cursor:
            cursor.execute("SELECT name FROM core_jobrun ORDER BY name")
            return [name for (name,) in cursor.fetchall()]
    finally:
        other.close()


@pytest.mark.parametrize("new_connection", [False, True])
def test_statements_that_wait_are_one_transaction(new_connection):
    if new_connection:
        connection.close()
    seen = []
    with atomic_in_few_round_trips():
        add("a")
        assert JobRun.objects.get().finished_at == NOON
        add("b")
        assert committed() == []
        transaction.on_commit(lambda: (add("c"), seen.extend(committed())))
    assert seen == ["a", "b", "c"]


def test_nothing_is_stored_when_the_block_or_its_commit_fails():
    with pytest.raises(LookupError), atomic_in_few_round_trips():
        add("sent")
        JobRun.objects.count()
        add("still waiting")
        raise LookupError
    with pytest.raises(IntegrityError), atomic_in_few_round_trips():
        add("twice")
        add("twice")
    add("afterwards")
    assert committed() == ["afterwards"]


def test_a_savepoint_takes_back_only_its_own_statements():
    with atomic_in_few_round_trips():
        add("before")
        with pytest.raises(LookupError), atomic_in_few_round_trips():
            add("inside")
            raise LookupError
        add("after")
    assert committed() == ["after", "before"]


def test_every_kind_of_cursor_sees_what_was_waiting():
    later = NOON.replace(hour=13)
    with atomic_in_few_round_trips():
        add("a")
        assert [run.name for run in JobRun.objects.iterator()] == ["a"]
        add("b")
        bulk.set_each(JobRun, "finished_at", {"b": later})
    assert JobRun.objects.get(name="b").finished_at == later


def test_repeated_statements_keep_text_as_it_is_and_their_plans_expire(monkeypatch):
    def plans():
        return connection.connection.execute("SELECT count(*) FROM pg_prepared_statements").fetchone()[0]

    connection.close()
    names = [f"{number} '); %s $1 \\" for number in range(6)]
    for name in names[:5]:
        add(name)
    assert plans() == 1
    later = prepared.time.monotonic() + prepared.PLAN_SECONDS + 1
    monkeypatch.setattr(prepared, "time", type("Clock", (), {"monotonic": lambda: later}))
    add(names[5])
    assert plans() == 0
    assert committed() == names


def test_a_plan_made_for_a_tiny_table_uses_its_index_and_other_queries_are_planned_as_before():
    def explained(sql):
        return " ".join(line for (line,) in connection.connection.execute(f"EXPLAIN {sql}"))

    connection.close()
    add("a")
    connection.connection.execute("ANALYZE core_jobrun")
    lookup = "SELECT finished_at FROM core_jobrun WHERE name = %s"
    for _ in range(prepared.USES_BEFORE_PREPARING):
        assert round_trips.query(lookup, ["a"]) == [(NOON,)]
    (name,) = connection.connection.execute("SELECT name FROM pg_prepared_statements").fetchone()
    assert "Index Scan" in explained(f"EXECUTE {name}('a')")
    assert "Seq Scan" in explained(lookup % "'a'")


def _write_in_few_round_trips(*, with_a_query):
    with atomic_in_few_round_trips():
        add("written")
        if with_a_query:
            round_trips.query("SELECT %s::int", [1])


FIRST_ACTS = {
    "nothing": lambda: None,
    "a write by itself": lambda: add("written"),
    "a write that returns rows": lambda: bulk.insert_new(
        JobRun, [{"name": "written", "finished_at": NOON}], returning=["name"]
    ),
    "a write by the ORM": lambda: JobRun.objects.create(name="written", finished_at=NOON),
    "a write that travels with its commit": lambda: _write_in_few_round_trips(with_a_query=False),
    "a write that travels with a query": lambda: _write_in_few_round_trips(with_a_query=True),
    "a plain transaction": transaction.atomic(
        lambda: bulk.insert_new(JobRun, [{"name": "written", "finished_at": NOON}], returning=["name"])
    ),
}


@pytest.mark.parametrize("new_connection", [False, True])
def test_nothing_is_committed_on_an_assumption_that_is_false(new_connection):
    statement = ("SELECT count(*) FROM core_jobrun WHERE name = %s", ["assumed"])
    for name, act in FIRST_ACTS.items():
        if new_connection:
            connection.close()
        with (
            pytest.raises(round_trips.Outdated),
            round_trips.assuming(round_trips.Reading(statement, [(1,)])),
        ):
            act()
        assert (name, committed()) == (name, [])
        with round_trips.assuming(round_trips.Reading(statement, [(0,)])):
            act()
        assert (name, committed()) == (name, [] if name == "nothing" else ["written"])
        JobRun.objects.all().delete()
