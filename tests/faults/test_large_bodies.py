import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.records import turn

MIB = 2**20


@pytest.fixture
def capped(installation):
    """A client of one web process that cannot take more than 400 MiB beyond what it started with."""
    server = psutil.Process(installation.serve("--no-jobs", "--workers", "1").pid)
    client = installation.client(installation.start_recording())
    [worker] = server.children()[0].children()
    cap = worker.memory_info().data + 400 * MIB
    worker.rlimit(psutil.RLIMIT_DATA, (cap, cap))
    yield client
    assert worker.is_running()
    assert "MemoryError" not in installation.log.read_text()


def send(client, body, path="/v1/turns"):
    return client.post(path, content=body, headers={"Content-Encoding": "gzip"})


def with_content(text):
    return gzip.compress(json.dumps({"turns": [turn(result="HERE")]}).replace('"HERE"', text).encode(), 1)


@pytest.mark.one_database
def test_input_past_a_limit_is_refused_under_a_memory_cap(capped):
    assert send(capped, gzip.compress(b" " * 16 * MIB) * 100).status_code == 413
    assert send(capped, with_content("[" * 5 * MIB + "]" * 5 * MIB)).status_code == 422
    for path, member in (("/v1/turns", b"turns"), ("/v1/batch", b"items")):
        for item in (b"0,", b"[],", b"NaN,"):
            body = b'{"' + member + b'":[' + item * (15 * MIB // len(item)) + b"0]}"
            assert send(capped, gzip.compress(body, 1), path).status_code in (413, 422)
    assert send(capped, with_content("[" + "{}," * 5 * MIB + "0]")).status_code in (207, 413)


@pytest.mark.one_database
def test_too_many_large_bodies_at_once_are_told_to_wait(capped):
    bodies = [
        gzip.compress(
            json.dumps({"turns": [turn(result=[f"senha {n}".ljust(60) for n in range(25_000)])]}).encode(), 1
        )
        for _ in range(6)
    ]
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda body: send(capped, body), bodies))
    assert {answer.status_code for answer in answers} == {200, 429}
    assert {answer.headers["Retry-After"] for answer in answers if answer.status_code == 429} == {"2"}
