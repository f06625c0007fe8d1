import json
import os
import socket
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.installation import wait_for


@pytest.mark.one_database
def test_malformed_request_leaves_none_of_its_text_in_the_log(installation):
    installation.serve("--no-jobs", "--workers", "1")
    with socket.create_connection(("127.0.0.1", int(installation.url.rpartition(":")[2]))) as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization Bearer canary\r\n\r\n")
        assert b" 400 " in client.recv(100)
    assert "canary" not in installation.log.read_text()

    refused = installation.run("serve", "--bind", "127.0.0.1:0", "--workers", "0", check=False)
    assert "--workers" in refused.stderr


@pytest.mark.one_database
def test_commands_print_links_to_the_address_that_is_served(installation):
    installation.serve("--no-jobs", "--workers", "1")
    printed = installation.run("bootstrap", "--project", "acme", "--admin", "admin@example.com").stdout
    assert json.loads(printed)["invitation_url"].startswith(f"{installation.url}/invitation/")


@pytest.mark.one_database
@pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two cores"
)
def test_each_web_process_keeps_to_its_own_core_and_a_replacement_takes_the_free_one(installation):
    allowed = os.sched_getaffinity(0)
    two = sorted(allowed)[:2]
    os.sched_setaffinity(0, two)
    try:
        server = psutil.Process(installation.serve("--workers", "2").pid)
    finally:
        os.sched_setaffinity(0, allowed)

    def confined():
        found = []
        for child in server.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if len(cores := child.cpu_affinity()) == 1:
                    found.append((cores[0], child.pid))
        return sorted(found) if len(found) >= 2 else []

    before = wait_for(confined)
    assert [core for core, _pid in before] == two
    psutil.Process(before[0][1]).kill()
    after = wait_for(lambda: (now := confined()) != before and now)
    assert [core for core, _pid in after] == two
