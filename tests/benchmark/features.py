"""Server time of each feature through its page, route or command. The method is in docs/performance.md.

It runs on the installation that `tests.benchmark.pages` filled, before `tests.benchmark.jobs` empties it.
With the same environment: python -m tests.benchmark.features [GROUP ...]
"""

import os
import sys
import time
from statistics import median

import django

from tests.benchmark.pages import set_up

REPEATS = 3


def seconds_of(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def measure(doors, group, size):
    """A group prepares, untimed, and yields each step's name, its input and what to time."""
    return {name: (given, seconds_of(action)) for name, given, action in group(doors, size)}


def main(names):
    from django.db import connection

    from apps.search.indexing import update_all
    from niadra_console.processes import warm_up
    from tests.benchmark.customers import add_customers
    from tests.benchmark.feature_steps import GROUPS, LARGE, SMALL, Doors

    space = set_up()
    add_customers(space)
    update_all(least=1)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # What autovacuum would have done by then.
    warm_up()
    doors = Doors(space)
    print(
        f"| With {space.turns.count():,} turns | Small input | ms | Large input | ms |\n|---|---|---|---|---|"
    )
    for group in (GROUPS[name] for name in names or GROUPS):
        small = [measure(doors, group, SMALL) for _ in range(REPEATS)]
        for name, (given, seconds) in measure(doors, group, LARGE).items():
            runs = [run[name] for run in small if name in run]
            cells = f"{runs[0][0]} | {median(run[1] for run in runs) * 1000:,.0f}" if runs else "|"
            print(f"| {name} | {cells} | {given} | {seconds * 1000:,.0f} |", flush=True)


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")
    django.setup()
    main(sys.argv[1:])
