import runpy

import pytest
from django.core.exceptions import ImproperlyConfigured

from niadra_console import environment
from niadra_console.settings import mail


def test_public_url_in_capitals_still_counts_as_https(monkeypatch):
    monkeypatch.setenv("NIADRA_PUBLIC_URL", "HTTPS://Console.Example.com:8443/")
    assert environment.public_url() == "https://console.example.com:8443"
    monkeypatch.setenv("NIADRA_PUBLIC_URL", "HTTPS://Example.com/Tools/Niadra/")
    assert environment.public_url() == "https://example.com/Tools/Niadra"


@pytest.mark.parametrize(
    "rest",
    [
        "[bad",
        "a.example:x",
        "a.example?x=1",
        "a.example#x",
        "u:p@a.example",
        "a/b c",
        "a//b",
        "a/../b",
        "a/b?c",
        "a/v1",
    ],
)
def test_public_url_that_no_link_could_start_with_is_refused(monkeypatch, rest):
    monkeypatch.setenv("NIADRA_PUBLIC_URL", f"https://{rest}")
    with pytest.raises(ImproperlyConfigured, match="NIADRA_PUBLIC_URL"):
        environment.public_url()


def test_master_key_that_cannot_be_read_is_named(tmp_path):
    (tmp_path / "master.key").mkdir()
    with pytest.raises(ImproperlyConfigured, match=r"master\.key: Is a directory"):
        environment.master_key(tmp_path)


@pytest.mark.parametrize(
    ("name", "value"),
    [("NIADRA_SMTP_PASSWORD", ""), ("NIADRA_SMTP_PASSWORD", "senhã"), ("NIADRA_MAIL_FROM", "Console <")],
)
def test_mail_settings_that_could_never_send_are_refused(monkeypatch, name, value):
    for part in ("HOST", "USER", "PASSWORD"):
        monkeypatch.setenv(f"NIADRA_SMTP_{part}", "localhost")
    monkeypatch.setenv(name, value)
    with pytest.raises(ImproperlyConfigured, match=name):
        runpy.run_path(mail.__file__)


@pytest.mark.parametrize("url", ["mysql://db/x", "postgresql://u:p/ss@db:port/x", "postgresql://[db/x"])
def test_database_url_that_cannot_work_is_named_and_not_quoted(monkeypatch, tmp_path, url):
    monkeypatch.setenv("DATABASE_URL", url)
    with pytest.raises(ImproperlyConfigured, match="DATABASE_URL") as refusal:
        environment.database(tmp_path)
    assert "db/" not in str(refusal.value)


def test_database_url_overrides_a_timeout(monkeypatch, tmp_path):
    monkeypatch.setenv("DATABASE_URL", "postgresql://db/x?tcp_user_timeout=0")
    options = environment.database(tmp_path)["OPTIONS"]
    assert (options["tcp_user_timeout"], options["connect_timeout"]) == (0, 3)


def test_redis_url_with_no_scheme_is_named(monkeypatch):
    monkeypatch.setenv("REDIS_URL", "localhost:6379")
    with pytest.raises(ImproperlyConfigured, match="REDIS_URL"):
        environment.broker_url()


def test_sqlite_without_returning_is_refused_with_the_fix_unless_it_is_not_used(monkeypatch, tmp_path):
    monkeypatch.setattr("sqlite3.sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr("sqlite3.sqlite_version", "3.34.1")
    monkeypatch.delenv("DATABASE_URL", raising=False)
    with pytest.raises(ImproperlyConfigured, match=r"SQLite 3\.34\.1.* 3\.35 or later.*DATABASE_URL"):
        environment.database(tmp_path)
    monkeypatch.setenv("DATABASE_URL", "postgresql://db/x")
    assert environment.database(tmp_path)["NAME"] == "x"


@pytest.mark.sqlite
def test_only_its_owner_reads_the_database_and_a_lost_cache_table_comes_back(installation):
    installation.run("retain")
    assert (installation.folder / "data/console.sqlite3").stat().st_mode & 0o077 == 0
    installation.ask("DROP TABLE core_cache")
    installation.run("retain")
    assert installation.ask("SELECT count(*) FROM core_cache") == [(0,)]
