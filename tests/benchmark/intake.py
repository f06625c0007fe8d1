"""Durable intake beside MLflow, in one run. The method is in docs/performance.md.

DATABASE_URL=postgresql://... python -m tests.benchmark.intake --mlflow PATH/TO/bin/mlflow
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from statistics import median, quantiles

from tests.benchmark.sender import Sender
from tests.benchmark.servers import Console, ConsoleOnSqlite, ConsoleThroughOtlp, Mlflow
from tests.benchmark.workload import SIZES, as_live_requests, make_turns

CONNECTIONS = 4
ROUNDS = 3


def requests_for(server, turns, batch, *, live=False):
    """What to send, and how many turns it holds."""
    if live and type(server) in (Console, ConsoleOnSqlite):
        return list(map(as_live_requests, turns)), len(turns)
    return [server.encode(turns[start : start + batch]) for start in range(0, len(turns), batch)], len(turns)


def turns_a_second(server, bodies, count, pace=None, stored=None):
    """`pace` holds the senders to so many of the bodies a second."""
    senders, before = [Sender(server) for _ in range(CONNECTIONS)], server.stored_turns()
    queue = enumerate(bodies)

    def send(sender):
        with closing(sender):
            for number, body in queue:
                if pace:
                    time.sleep(max(started + number / pace - time.perf_counter(), 0))
                sender.send(body)

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        started = time.perf_counter()
        list(pool.map(send, senders))
        seconds = time.perf_counter() - started
    assert server.stored_turns() - before == (count if stored is None else stored), (
        "acknowledged, but not committed"
    )
    return count / seconds


def report_context_reads(server, pace, seconds=15):
    """Times one more agent's context reads while live turns arrive at a steady pace."""
    turns, reader, waits = list(make_turns(pace * seconds, seed="paced")), Sender(server), []
    read = as_live_requests(turns[0])[1:2]
    with ThreadPoolExecutor(1) as pool:
        traffic = pool.submit(turns_a_second, server, *requests_for(server, turns, 1, live=True), pace)
        while not traffic.done():
            started = time.perf_counter()
            reader.send(read)
            waits.append((time.perf_counter() - started) * 1000)
            time.sleep(0.02)
    print(
        f"Beside {traffic.result():.0f} live turns a second, {len(waits)} context reads took "
        f"{median(waits):.1f} ms at the median and {quantiles(waits, n=100)[-1]:.1f} ms at the 99th percentile."
    )


def report_floor(server, peer_rate, count=4000):
    """The least that a request can cost: the web server, Django and the check of its key, with nothing stored."""
    rate = turns_a_second(server, [[("/v1/context", {}, b"{}")]] * count, count, stored=0)
    print(
        f"Requests that store nothing: {rate:,.0f} a second. As turns of one request that would be "
        f"{rate / peer_rate:.2g}x the peer, and as turns of four {rate / 4 / peer_rate:.2g}x."
    )


def rates_of(server, requests):
    """Turns a second until they are committed, and until they are also indexed.

    Waiting for the index keeps one server's jobs out of the next server's round.
    """
    committed, count = turns_a_second(server, *requests), requests[1]
    return committed, count / (count / committed + server.finish_indexing())


def measure(servers, count, workload):
    """`workload(count, seed)` returns a function that gives a server's requests. No count is the warm-up."""
    warm_up = workload(None, "warm-up")
    for server in servers:
        rates_of(server, warm_up(server))
    bytes_before = [server.database_bytes() for server in servers]
    cpu_before, rates = [server.cpu_seconds() for server in servers], []
    for seed in range(ROUNDS):
        requests = workload(count, seed)
        rates.append([rates_of(server, requests(server)) for server in servers])

    return [
        {
            "Turns a second": median(rate[position][0] for rate in rates),
            "Turns a second, with the search index": median(rate[position][1] for rate in rates),
            "CPU ms a turn, without PostgreSQL's": (server.cpu_seconds() - cpu_before[position])
            / (count * ROUNDS)
            * 1000,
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
    parser.add_argument("--shape", choices=["backlog", "single", "live"], default="backlog")
    parser.add_argument(
        "--recall", action="store_true", help="context reads release history; needs --shape live"
    )
    options = parser.parse_args()
    if options.recall and options.shape != "live":
        parser.error("--recall needs --shape live")
    live = options.shape == "live"
    server_url = os.environ["DATABASE_URL"]
    with ExitStack() as stack:

        def started(kind, *arguments):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            return stack.enter_context(closing(kind(folder, server_url, *arguments)))

        servers = [
            *map(started, (Console, *[ConsoleThroughOtlp] * (not live), ConsoleOnSqlite)),
            started(Mlflow, options.mlflow),
        ]
        for console in servers[:-1] if options.recall else ():
            console.turn_recall_on()
        batch = SIZES[options.size][1] if options.shape == "backlog" else 1

        def workload(count, seed):
            turns = list(make_turns(count or batch * CONNECTIONS * 8, options.size, seed))
            return lambda server: requests_for(server, turns, batch, live=live)

        columns = measure(servers, options.turns, workload)
        report(servers, columns)
        if options.recall:
            reads = servers[0].ask_database(
                "SELECT count(*) FROM audit_receipt WHERE action = 'history.read'"
            )
            assert reads, "recall was on, but released nothing"
            print(f"Context reads that sent a new pack and left a receipt: {reads:,}.")
        if live:
            report_floor(servers[0], columns[-1]["Turns a second"])
            report_context_reads(servers[0], pace=200)


if __name__ == "__main__":
    main()
