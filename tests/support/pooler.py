"""PgBouncer in front of an installation's database."""

import os
import shutil
import socket
import subprocess
from urllib.parse import urlsplit

import pytest

from tests.support.installation import free_port, wait_for

# The last two settings reset each session after every transaction, so that relying on a session always fails.
CONFIGURATION = """
[databases]
* = host={server.hostname} port={server_port} user={server.username} {password}
[pgbouncer]
{unprivileged_user}
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = {mode}
default_pool_size = 3
server_reset_query = DISCARD ALL
server_reset_query_always = 1
"""


def start_pooler(installation, mode="transaction"):
    """Returns a DATABASE_URL that leads through it."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(
        "needs PgBouncer"
    )
    server, port = urlsplit(installation.server_url), free_port()
    configuration = installation.folder / f"pgbouncer-{port}.ini"
    configuration.write_text(
        CONFIGURATION.format(
            server=server,
            server_port=server.port or 5432,
            password=f"password={server.password}" if server.password else "",
            unprivileged_user="user = nobody" if os.geteuid() == 0 else "",
            port=port,
            mode=mode,
        )
    )
    pooler = subprocess.Popen([program, "--quiet", configuration], start_new_session=True)
    installation.processes.append(pooler)

    def listens():
        assert pooler.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(listens)
    return f"postgresql://{server.username}@127.0.0.1:{port}/{installation.database}"
