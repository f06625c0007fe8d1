import gc
import os
from unittest.mock import patch

import pytest
from django.conf import settings
from django.core.cache import cache
from django.db import connection
from django.test import TransactionTestCase
from django.utils import timezone
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from tests.support.schema import copy_sqlite_template, postgresql_template

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=200,
    database=None,
    suppress_health_check=list(HealthCheck),
)
hypothesis_settings.load_profile("seeded")

pytest_plugins = ["tests.support.world", "tests.support.installation", "tests.support.browser"]


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Marks the tests before `-m` chooses among them, and orders them after pytest-django has."""
    other_database = "sqlite" if settings.ON_POSTGRESQL else "postgresql"
    items[:] = [item for item in items if not item.get_closest_marker(other_database)]
    for item in items:
        if _depends_on_the_database(item):
            item.add_marker("database")
    result = yield
    # Real processes spend much of their time waiting. Left to the end, they would leave the processors idle.
    items.sort(key=lambda item: not _has_only_an_installation(item))
    return result


def _has_only_an_installation(item):
    fixtures = set(item.fixturenames)
    uses_ours = fixtures & {"db", "transactional_db", "live_server"} or item.get_closest_marker("django_db")
    return bool(fixtures & {"installation", "cluster"}) and not uses_ours


def pytest_collection_finish():
    """What has been imported stays to the end, and each full collection of garbage would go through it all."""
    gc.freeze()


def _depends_on_the_database(item):
    """A browser test is about the page. What lies behind the page has tests of its own."""
    fixtures, markers = set(item.fixturenames), {marker.name for marker in item.iter_markers()}
    if markers & {"postgresql", "sqlite"}:
        return True
    uses_one = "django_db" in markers or fixtures & {"db", "transactional_db", "live_server", "installation"}
    return uses_one and "new_page" not in fixtures and "one_database" not in markers


@pytest.fixture(scope="session")
def django_db_modify_db_settings(django_db_modify_db_settings):
    """Starts the test database as a copy of the migrated template."""
    test_database = settings.DATABASES["default"]["TEST"]
    if settings.ON_POSTGRESQL:
        test_database["TEMPLATE"] = postgresql_template(os.environ["DATABASE_URL"])
    else:
        copy_sqlite_template(test_database["NAME"])


@pytest.fixture(scope="session")
def django_db_keepdb():
    """Otherwise Django would delete the copy of the SQLite template. It goes with the temporary data folder."""
    return not settings.ON_POSTGRESQL


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI: {report.longrepr}"
    return report


def _deletes(_style, tables, **_):
    """PostgreSQL deletes a few rows far sooner than it truncates. Two tables would only be filled again."""
    return [
        f'DELETE FROM "{table}"'
        for table in tables
        if table not in ("auth_permission", "django_content_type")
    ]


@pytest.fixture(scope="session", autouse=True)
def _flush_past_the_guards():
    """Emptying the database between tests is a delete, which receipts and seals refuse."""
    from apps.core.crypto.vault import vault_of
    from tests.support.tampering import guards_off

    flush = TransactionTestCase._fixture_teardown

    def unguarded_flush(case):
        # The flush ends by making a new data key and a first receipt, which must not use the old key.
        vault_of.cache_clear()
        with guards_off(), patch.object(connection.ops, "sql_flush", _deletes):
            flush(case)
        vault_of.cache_clear()
        # Its table is no model's, and the sign-ins that it counts would add up to the rate limit.
        cache.clear()

    TransactionTestCase._fixture_teardown = unguarded_flush


@pytest.fixture(autouse=True)
def _server_has_just_started(monkeypatch):
    """Most tests run no jobs, and minutes into a run every page would warn about that."""
    monkeypatch.setattr("apps.operations.health._STARTED_AT", timezone.now())


@pytest.fixture(autouse=True)
def _without_the_pii_extra(monkeypatch):
    """Hides the `pii` extra, so that a test that needs it by mistake fails even where it is installed."""
    monkeypatch.setattr("apps.privacy.pii_extra.find_spec", lambda name: None)


@pytest.fixture
def pii_extra(monkeypatch):
    """Lets `pii_model` be turned on."""
    monkeypatch.setattr("apps.privacy.pii_extra.find_spec", lambda name: name)
