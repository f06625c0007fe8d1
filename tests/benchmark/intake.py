"""Durable intake beside MLflow, in one run. The method is in docs/performance.md.

DATABASE_URL=postgresql://... python -m tests.benchmark.intake --mlflow PATH/TO/bin/mlflow
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from statistics import median

from tests.benchmark.servers import Console, ConsoleOnSqlite, ConsoleThroughOtlp, Mlflow
from tests.benchmark.workload import SIZES, make_turns

CONNECTIONS = 4
ROUNDS = 3


def requests_for(server, turns, batch):
    """The bodies, and how many turns they hold."""
    return [server.encode(turns[start : start + batch]) for start in range(0, len(turns), batch)], len(turns)


def turns_a_second(server, bodies, count):
    clients, before = [server.client() for _ in range(CONNECTIONS)], server.stored_turns()
    queue = iter(bodies)

    def send(client):
        with client:
            for body in queue:
                while (
                    response := client.post(server.path, content=body, headers=server.headers)
                ).status_code == 429:
                    time.sleep(0.02)
                assert response.status_code == 200, response.text

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        started = time.perf_counter()
        list(pool.map(send, clients))
        seconds = time.perf_counter() - started
    assert server.stored_turns() - before == count, "acknowledged, but not committed"
    return count / seconds


def measure(servers, count, workload):
    """`workload(count, seed)` returns a function that gives a server's requests. No count is the warm-up."""
    warm_up = workload(None, "warm-up")
    for server in servers:
        turns_a_second(server, *warm_up(server))
    bytes_before = [server.database_bytes() for server in servers]
    rates = []
    for seed in range(ROUNDS):
        requests = workload(count, seed)
        rates.append([turns_a_second(server, *requests(server)) for server in servers])

    return [
        {
            "Turns a second": median(rate[position] for rate in rates),
            "Database bytes a turn": (server.database_bytes() - bytes_before[position]) / (count * ROUNDS),
            "Memory after load (PSS), MiB": server.memory_mib(),
        }
        for position, server in enumerate(servers)
    ]


def report(servers, columns):
    """Each figure is followed by its ratio to the last server's."""
    print(f"| | {' | '.join(server.name for server in servers)} |")
    print("|---" * (len(servers) + 1) + "|")
    for name, peers in columns[-1].items():
        ours = [f"{column[name]:,.1f} ({column[name] / peers:.3g}x)" for column in columns[:-1]]
        print(f"| {name} | {' | '.join([*ours, f'{peers:,.1f}'])} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlflow", required=True, help="the mlflow program, in an environment of its own")
    parser.add_argument("--turns", type=int, default=3000, help="in each round")
    parser.add_argument("--size", choices=SIZES, default="usual")
    options = parser.parse_args()
    server_url = os.environ["DATABASE_URL"]
    with ExitStack() as stack:

        def started(kind, *arguments):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            return stack.enter_context(closing(kind(folder, server_url, *arguments)))

        servers = [
            *map(started, (Console, ConsoleThroughOtlp, ConsoleOnSqlite)),
            started(Mlflow, options.mlflow),
        ]
        batch = SIZES[options.size][1]

        def workload(count, seed):
            turns = list(make_turns(count or batch * CONNECTIONS * 2, options.size, seed))
            return lambda server: requests_for(server, turns, batch)

        report(servers, measure(servers, options.turns, workload))


if __name__ == "__main__":
    main()
