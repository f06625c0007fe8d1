"""Migrated, empty databases to copy, because migrating from nothing takes seconds.

A template is built once for each state of the migrations, and later runs use it again. It holds tables
and no rows, so each copy still makes its own keys and organisation when it is first used.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import psycopg

ROOT = Path(__file__).resolve().parents[2]
SQLITE_TEMPLATES = ROOT / ".pytest_cache" / "databases"
PREFIX = "test_niadra_template_"

# Not the `migrate` command, whose last step would store keys and an organisation.
APPLY_MIGRATIONS = """
import django, gc
gc.set_threshold(50_000)
django.setup()
from django.db import connection
from apps.core.db.migrating import build_schema
build_schema()
connection.close()
"""


def environment_without_settings():
    """This process's environment, less anything that would point the product at a database or a folder."""
    settings = ("DJANGO_", "NIADRA_", "DATABASE_URL", "REDIS_URL")
    return {name: value for name, value in os.environ.items() if not name.startswith(settings)}


def database_url(server_url, name):
    return urlsplit(server_url)._replace(path=f"/{name}").geturl()


def copy_sqlite_template(destination):
    SQLITE_TEMPLATES.mkdir(parents=True, exist_ok=True)
    template = SQLITE_TEMPLATES / _template_name()
    with (SQLITE_TEMPLATES / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not template.exists():
            for other in SQLITE_TEMPLATES.glob(f"{PREFIX}*"):
                if _is_stale(other.name):
                    other.unlink()
            with tempfile.TemporaryDirectory(dir=SQLITE_TEMPLATES) as folder:
                migrate(folder)
                Path(folder, "console.sqlite3").rename(template)
    shutil.copyfile(template, destination)


def postgresql_template(server_url):
    """Returns the name to give to `CREATE DATABASE ... TEMPLATE`."""
    name, unfinished = _template_name(), f"{_template_name()}_new"
    with psycopg.connect(server_url, autocommit=True) as server:
        server.execute("SELECT pg_advisory_lock(hashtext(%s))", [name])
        existing = [row[0] for row in server.execute("SELECT datname FROM pg_database")]
        if name not in existing:
            for leftover in [*filter(_is_stale, existing), unfinished]:
                server.execute(f"DROP DATABASE IF EXISTS {leftover}")
            server.execute(f"CREATE DATABASE {unfinished}")
            with tempfile.TemporaryDirectory() as folder:
                migrate(folder, DATABASE_URL=database_url(server_url, unfinished))
            server.execute(f"ALTER DATABASE {unfinished} RENAME TO {name}")
    return name


def load_postgresql_template(server_url, *, into):
    """Copies the template into a database on another server."""
    template, copy = postgresql_template(server_url), f"test_niadra_{uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as server:
        # Nobody could copy the template while pg_dump was connected to it.
        server.execute(f"CREATE DATABASE {copy} TEMPLATE {template}")
        try:
            dump = subprocess.check_output(["pg_dump", "--no-owner", database_url(server_url, copy)])
        finally:
            server.execute(f"DROP DATABASE {copy} WITH (FORCE)")
    load = ["psql", "--no-psqlrc", "--single-transaction", "--set", "ON_ERROR_STOP=1", "--file", "-", into]
    subprocess.run(load, input=dump, stdout=subprocess.DEVNULL, check=True)


@cache
def _template_name():
    """It starts with the date, so that old templates can be told apart and removed."""
    sources = sorted([*ROOT.glob("apps/*/migrations/*.py"), *ROOT.glob("apps/core/db/*.py")])
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    for library in ("django", "django-allauth", "django-guardian"):
        digest.update(version(library).encode())
    return f"{PREFIX}{datetime.now(UTC):%Y%m%d}_{digest.hexdigest()[:16]}"


def _is_stale(name):
    # Yesterday's may be in use by a run that began before midnight.
    return name.startswith(PREFIX) and name < f"{PREFIX}{datetime.now(UTC) - timedelta(days=1):%Y%m%d}"


def migrate(folder, program=APPLY_MIGRATIONS, **env):
    env |= {"DJANGO_SETTINGS_MODULE": "niadra_console.settings", "NIADRA_DATA_DIR": str(folder)}
    done = subprocess.run(
        [sys.executable, "-c", program],
        env=environment_without_settings() | env,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
