import os

import pytest
from django.conf import settings
from django.test import TransactionTestCase
from django.utils import timezone
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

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


def pytest_collection_modifyitems(items):
    other_database = "sqlite" if settings.ON_POSTGRESQL else "postgresql"
    items[:] = [item for item in items if not item.get_closest_marker(other_database)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _flush_past_the_guards():
    """Emptying the database between tests is a delete, which receipts and seals refuse."""
    from apps.core.crypto.vault import vault_of
    from tests.support.tampering import guards_off

    flush = TransactionTestCase._fixture_teardown

    def unguarded_flush(case):
        with guards_off():
            flush(case)
        vault_of.cache_clear()

    TransactionTestCase._fixture_teardown = unguarded_flush


@pytest.fixture(autouse=True)
def _server_has_just_started(monkeypatch):
    """Most tests run no jobs, and minutes into a run every page would warn about that."""
    monkeypatch.setattr("apps.operations.health._STARTED_AT", timezone.now())


@pytest.fixture(autouse=True)
def _without_the_pii_extra(monkeypatch):
    """As on a fresh clone. Otherwise a test that needs it by mistake passes wherever it is installed."""
    monkeypatch.setattr("apps.privacy.pii_extra.find_spec", lambda name: None)


@pytest.fixture
def pii_extra(monkeypatch):
    """Lets `pii_model` be turned on."""
    monkeypatch.setattr("apps.privacy.pii_extra.find_spec", lambda name: name)
