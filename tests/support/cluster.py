"""A PostgreSQL cluster of the test's own, which it may kill."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest

from tests.support.installation import wait_for


def _binaries():
    installed = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    found = next(filter(None, installed), None) or pytest.skip("needs PostgreSQL's initdb")
    return Path(found).resolve().parent


class Cluster:
    def __init__(self):
        self.binaries = _binaries()
        # Not under pytest's folder, which only its owner may enter: PostgreSQL will not run as root.
        self.folder = Path(tempfile.mkdtemp(prefix="niadra-cluster-"))
        self.options = {"cwd": self.folder, "user": "postgres" if os.geteuid() == 0 else None}
        if self.options["user"]:
            shutil.chown(self.folder, "postgres")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self.process = None
        initdb = [
            self.binaries / "initdb",
            "-D",
            "data",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
        ]
        subprocess.run([*initdb, "--locale=C"], check=True, capture_output=True, **self.options)

    def start(self):
        settings = ["-p", str(self.port), "-h", "127.0.0.1", "-k", self.folder]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [self.binaries / "postgres", "-D", "data", *settings], stdout=log, stderr=log, **self.options
            )
        wait_for(self._answers)

    def kill(self):
        """`kill -9` of the server and of each of its backends."""
        server = psutil.Process(self.process.pid)
        server.suspend()
        backends = server.children(recursive=True)
        for process in (server, *backends):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        self.process = None
        wait_for(lambda: not any(map(_is_alive, backends)))

    @contextmanager
    def frozen(self):
        """Stops the server and its backends. The kernel still accepts connections and acknowledges packets."""
        server = psutil.Process(self.process.pid)
        server.suspend()
        backends = server.children(recursive=True)
        try:
            for process in backends:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in (*backends, server):
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def close(self):
        if self.process:
            # An immediate shutdown, which unlike a kill frees the shared memory.
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with suppress(psycopg.OperationalError), psycopg.connect(self.url, connect_timeout=3):
            return True
        return False


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def cluster():
    made = Cluster()
    try:
        made.start()
        yield made
    finally:
        made.close()
