"""The product as an operator runs it: its own processes, data folder and database."""

import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from uuid import uuid4

import httpx
import psycopg
import pytest

from tests.support.schema import (
    ROOT,
    copy_sqlite_template,
    database_url,
    environment_without_settings,
    load_postgresql_template,
    postgresql_template,
)

MANAGE = (sys.executable, str(ROOT / "manage.py"))

MOVE_THE_CLOCK = """
import datetime, time_machine
time_machine.travel(datetime.datetime.now(datetime.UTC) + datetime.timedelta(days={days})).start()
"""
SET_DJANGO_UP = """
import django, os
os.environ["DJANGO_SETTINGS_MODULE"] = "niadra_console.settings"
django.setup()
"""
# Two commands in one process, because starting a process costs more than either of them.
BOOTSTRAP_AND_TOKEN = """
from django.core.management import call_command
call_command("bootstrap", "--project", "acme", "--admin", "admin@example.com")
call_command("token", "admin@example.com", "--space", "acme-sandbox")
"""


def manage_after(*programs):
    """A command for an installation that runs some Python first, and then is the product's command line."""
    first = f"import gc, sys; gc.set_threshold(50_000); sys.path.insert(0, {str(ROOT)!r})"
    return sys.executable, "-c", "\n".join([first, *programs, "from niadra_console.cli import main; main()"])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=90, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(pause)
    return result


class Installation:
    def __init__(self, folder, server_url=None, command=MANAGE, *, from_template=None):
        """`server_url` is a PostgreSQL server to make a database on. Without it, SQLite.

        With `from_template`, a server that is about to start on an empty database is given migrated tables.
        That is the default for this checkout's own code, unless it uses PostgreSQL in a run on SQLite.
        """
        if from_template is None:
            from_template = command == MANAGE and (not server_url or "DATABASE_URL" in os.environ)
        self.from_template = from_template
        self.folder, self.server_url, self.command = Path(folder), server_url, command
        self.processes = []
        self.log = self.folder / "output.log"
        self.log.touch()
        self.env = environment_without_settings() | {"NIADRA_DATA_DIR": str(self.folder / "data")}
        if server_url:
            self.database = f"test_niadra_{uuid4().hex}"
            self._on_server(f"CREATE DATABASE {self.database}")
            self.env["DATABASE_URL"] = database_url(server_url, self.database)

    def run(self, *arguments, check=True, **env):
        done = subprocess.run(
            [*self.command, *arguments],
            env=self.env | env,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    def start(self, *arguments):
        if self.from_template and arguments[0] == "serve":
            self.copy_template()
        with self.log.open("a") as log:
            process = subprocess.Popen(
                [*self.command, *arguments],
                env=self.env,
                cwd=self.folder,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process

    def copy_template(self):
        """Gives an empty database its tables, which saves the first command the seconds that migrating takes."""
        if not self.server_url:
            if not self._sqlite_file.exists():
                self._sqlite_file.parent.mkdir(mode=0o700, exist_ok=True)
                copy_sqlite_template(self._sqlite_file)
        elif self.ask("SELECT 1 FROM pg_tables WHERE schemaname = 'public'"):
            return
        elif self.server_url == os.environ["DATABASE_URL"]:
            template = postgresql_template(self.server_url)
            self._on_server(f"DROP DATABASE {self.database} WITH (FORCE)")
            self._on_server(f"CREATE DATABASE {self.database} TEMPLATE {template}")
        else:
            load_postgresql_template(os.environ["DATABASE_URL"], into=self.env["DATABASE_URL"])

    def start_redis(self, port, *options):
        program = shutil.which("redis-server") or pytest.skip("install Redis")
        command = [program, "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
        redis = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL, start_new_session=True)
        self.processes.append(redis)
        return redis

    def serve(self, *arguments, port=0):
        """Starts a server, waits until it answers, sets `url`, and returns its process."""
        already = self.log.stat().st_size
        process = self.start("serve", "--bind", f"127.0.0.1:{port}", *arguments)

        def announced():
            assert process.poll() is None, self.log.read_text()
            return re.search(r"is at (\S+)\n", self.log.read_bytes()[already:].decode())

        url = wait_for(announced)[1]
        self.url = f"http://127.0.0.1:{port}" if port else url
        assert self.url.startswith("http://127.0.0.1:"), "with a public URL, name the port"
        assert httpx.get(f"{self.url}/healthz", timeout=90).status_code == 200
        return process

    def start_recording(self, *scopes):
        """Sets a sandbox up as an operator would, and returns a key. `admin` becomes an API client."""
        made, token = self.run("shell", "-v0", "-c", BOOTSTRAP_AND_TOKEN).stdout.rsplit(maxsplit=1)
        self.space_id = space_id = json.loads(made)["spaces"]["sandbox"]["space_id"]
        self.admin = self.client(token)
        self.configure("features", {"enabled": ["turns", "notifications"]})
        source = self.admin.post(
            "/v1/sources", json={"space_id": space_id, "name": "Agent", "audience": "customer_agent"}
        )
        self.source_id = source.json()["source_id"]
        scopes = scopes or ("track", "context", "replay")
        return self.admin.post(f"/v1/sources/{self.source_id}/keys", json={"scopes": scopes}).json()["secret"]

    def configure(self, document_type, document):
        body = {
            "space_id": self.space_id,
            "type": document_type,
            "document": document,
            "reason": "Test set-up",
        }
        diff = self.admin.post("/v1/config/diffs", json=body).raise_for_status().json()
        if diff["status"] == "pending":
            self.admin.post(f"/v1/config/diffs/{diff['diff_id']}/approve").raise_for_status()

    def move_clock(self, days):
        """Moves the clock of every process that is started from now on."""
        self.command = manage_after(MOVE_THE_CLOCK.format(days=days))

    def ask(self, question):
        """Runs one SQL statement on the installation's database, and returns its rows."""
        if url := self.env.get("DATABASE_URL"):
            with psycopg.connect(url) as database:
                return database.execute(question).fetchall()
        with closing(sqlite3.connect(self._sqlite_file, timeout=60)) as database:
            return database.execute(question).fetchall()

    def client(self, credential):
        return httpx.Client(base_url=self.url, headers={"Authorization": f"Bearer {credential}"}, timeout=90)

    def kill(self, process):
        """`kill -9` of that process and everything it started."""
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def close(self):
        for process in self.processes:
            self.kill(process)
        if self.server_url:
            self._on_server(f"DROP DATABASE {self.database} WITH (FORCE)")

    @property
    def _sqlite_file(self):
        return Path(self.env["NIADRA_DATA_DIR"]) / "console.sqlite3"

    def _on_server(self, statement):
        with psycopg.connect(self.server_url, autocommit=True) as server:
            server.execute(statement)


@pytest.fixture
def installation(tmp_path):
    made = Installation(tmp_path, os.environ.get("DATABASE_URL"))
    yield made
    made.close()


@pytest.fixture
def redis_url(installation):
    """A Redis of the test's own, so that no other test's worker takes its jobs."""
    port = free_port()
    installation.start_redis(port)
    return f"redis://127.0.0.1:{port}"
