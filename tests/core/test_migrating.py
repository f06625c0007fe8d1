import sqlite3
from contextlib import closing

from tests.support.schema import copy_sqlite_template, migrate

AS_DJANGO_DOES = """
import django, gc
gc.set_threshold(50_000)
django.setup()
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
executor = MigrationExecutor(connection)
executor.migrate(executor.loader.graph.leaf_nodes())
"""


def schema_of(file):
    with closing(sqlite3.connect(file)) as database:
        return [
            database.execute(query).fetchall()
            for query in (
                "SELECT name, sql FROM sqlite_master ORDER BY name",
                "SELECT app, name FROM django_migrations ORDER BY 1, 2",
            )
        ]


def test_new_database_gets_the_schema_that_djangos_own_executor_makes(tmp_path):
    copy_sqlite_template(ours := tmp_path / "ours.sqlite3")
    migrate(tmp_path, AS_DJANGO_DOES)
    assert schema_of(ours) == schema_of(tmp_path / "console.sqlite3")
