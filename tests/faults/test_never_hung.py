"""Slow callers and a frozen database leave everybody else answered."""

import json
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import httpx
import pytest

from tests.support.cluster import cluster  # noqa: F401
from tests.support.installation import Installation, wait_for
from tests.support.records import turn

pytestmark = pytest.mark.one_database


def port_of(installation):
    return int(installation.url.rpartition(":")[2])


def test_a_thousand_stalled_connections_hold_nobody_up_and_are_cut_off(installation):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    installation.serve("--no-jobs", "--workers", "1")
    key = installation.start_recording()
    upload = f"POST /v1/turns HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nContent-Length: 4000000\r\n\r\n{{"
    openings = [b"", b"GET / HTTP/1.1\r\nHo", upload.encode()] * 333 + [upload.encode() + b" " * 2**21] * 3
    with ExitStack() as stack:
        stalled = []
        for opening in openings:
            stalled.append(
                stack.enter_context(socket.create_connection(("127.0.0.1", port_of(installation)), 90))
            )
            stalled[-1].sendall(opening)

        for path in ("/healthz", "/readyz", "/account/login/"):
            assert httpx.get(installation.url + path, timeout=90).status_code == 200
        large = turn(result=[f"line {number}" for number in range(150_000)])
        assert installation.client(key).post("/v1/turns", json={"turns": [large]}).json()["accepted"] == 1

        assert [one.recv(12) for one in stalled[:3]] == [b"", b"", b"HTTP/1.1 408"]
    assert "came too slowly" in installation.log.read_text()


def test_bodies_arrive_whole_however_they_are_framed_and_a_cut_one_stores_nothing(installation):
    installation.serve("--no-jobs", "--workers", "1")
    headers = {"Authorization": f"Bearer {installation.start_recording()}"}
    # Java's own client offers this upgrade on every plain connection.
    upgrade = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}

    def body():
        return json.dumps({"turns": [turn()]}).encode()

    with closing(HTTPConnection("127.0.0.1", port_of(installation), timeout=90)) as connection:
        for sent, more in (
            (body(), upgrade),
            (iter([body(), b" "]), {}),
            (body(), {"Expect": "100-continue"}),
        ):
            connection.request("POST", "/v1/turns", sent, headers | more)
            assert json.load(connection.getresponse())["accepted"] == 1
        connection.request("POST", "/v1/turns", b" " * 70 * 2**20, headers)
        assert json.load(connection.getresponse())["code"] == "turn_too_large"
        connection.request("POST", "/v1/turns", body(), headers | {"Content-Length": "100000"})
    assert httpx.get(f"{installation.url}/readyz", timeout=90).status_code == 200
    assert installation.ask("SELECT count(*) FROM turns_turn") == [(3,)]

    # A quick sender's next request can arrive before the server has finished with the last one.
    large = body() + b" " * 300_000
    sent = f"POST /v1/turns HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: {headers['Authorization']}\r\n"
    first = f"{sent}Content-Length: {len(large)}\r\n\r\n".encode() + large
    with socket.create_connection(("127.0.0.1", port_of(installation)), 90) as quick:
        quick.sendall(first + first.replace(b"Host:", b"Connection: close\r\nHost:"))
        assert quick.makefile("rb").read().count(b"HTTP/1.1 200") == 2


@pytest.mark.postgresql
def test_frozen_database_spools_and_the_console_goes_on_answering(cluster, tmp_path):  # noqa: F811
    with closing(Installation(tmp_path, cluster.url)) as installation:
        installation.serve("--no-jobs", "--workers", "1")
        client = installation.client(installation.start_recording())

        def send(_):
            return client.post("/v1/turns", json={"turns": [turn(mode="hash_only")]}).status_code

        with ThreadPoolExecutor(12) as pool:
            assert set(pool.map(send, range(12))) == {200}
            with cluster.frozen():
                sending = pool.map(send, range(12))
                assert httpx.get(f"{installation.url}/healthz", timeout=90).status_code == 200
                assert set(sending) == {200}
                assert httpx.get(f"{installation.url}/readyz", timeout=90).status_code == 503
        wait_for(lambda: installation.ask("SELECT count(*) FROM turns_turn") == [(24,)])
