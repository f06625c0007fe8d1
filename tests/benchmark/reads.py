"""List and open over HTTP: the installation that `tests.benchmark.pages` filled, beside MLflow with 3,200 turns.

Run it with the same environment: python -m tests.benchmark.reads PATH/TO/bin/mlflow
"""

import os
import random
import sys
import tempfile
from contextlib import ExitStack, closing

import django

from tests.benchmark.intake import requests_for, turns_a_second
from tests.benchmark.pages import set_up
from tests.benchmark.servers import FilledConsole, Mlflow
from tests.benchmark.timing import medians_ms
from tests.benchmark.workload import make_turns


def main(mlflow):
    from apps.audit.actors import operator
    from apps.spaces.services.keys import issue_key

    source = set_up().sources.earliest("created_at")
    key = issue_key(source, scopes=["track", "replay"], actor=operator()).secret
    turns, chance = list(make_turns(3200, seed=random.random())), random.Random(0)
    with ExitStack() as stack:

        def started(kind, *arguments):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            return stack.enter_context(closing(kind(folder, *arguments)))

        ours, peer = started(FilledConsole, key), started(Mlflow, os.environ["DATABASE_URL"], mlflow)
        requests = {}
        for server in (ours, peer):
            # The same turns are the newest on both, so both list and open the same content.
            turns_a_second(server, *requests_for(server, turns, 50))
            client = stack.enter_context(server.client())
            requests[server, "List 50"] = lambda s=server, c=client: s.list_turns(c)
            requests[server, "Open one"] = lambda s=server, c=client: s.open_turn(
                c, chance.choice(turns)["turn_id"]
            )
        times = medians_ms(requests, rounds=200)
        print(
            f"| Median ms | {ours.stored_turns():,} turns | MLflow, {peer.stored_turns():,} |\n|---|---|---|"
        )
        for name in ("List 50", "Open one"):
            own, theirs = times[ours, name], times[peer, name]
            print(f"| {name} | {own:.1f} ({own / theirs:.2f}x) | {theirs:.1f} |")


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")
    django.setup()
    main(sys.argv[1])
