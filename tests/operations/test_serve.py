import json
import socket

import pytest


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
