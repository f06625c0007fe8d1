import time

import pytest
from django.db import OperationalError, connection

from apps.core.db.deadlines import set_query_deadline

pytestmark = pytest.mark.django_db(transaction=True)

COUNTING = (
    "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers {}) SELECT {} FROM numbers"
)


@pytest.fixture(autouse=True)
def _without_a_deadline_afterwards():
    yield
    set_query_deadline(None)
    connection.close()


def test_a_query_that_would_never_end_is_stopped():
    with connection.cursor() as cursor, pytest.raises(OperationalError):
        set_query_deadline(0.2)
        cursor.execute(COUNTING.format("", "count(*)"))


@pytest.mark.sqlite
def test_the_time_that_a_caller_takes_between_rows_does_not_count():
    set_query_deadline(1)
    with connection.cursor() as cursor:
        cursor.execute(COUNTING.format("WHERE n < 100000", "n"))
        first = cursor.fetchmany(50_000)
        time.sleep(1.1)
        assert len(first + cursor.fetchmany(50_000)) == 100_000
