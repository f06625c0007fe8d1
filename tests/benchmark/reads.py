"""List and open over HTTP: the installation that `tests.benchmark.pages` filled, beside MLflow with 3,200 turns.

Run it with the same environment: python -m tests.benchmark.reads PATH/TO/bin/mlflow
"""

import os
import random
import sys
import tempfile
from contextlib import ExitStack, closing

import django
import httpx

from tests.benchmark.intake import requests_for, turns_a_second
from tests.benchmark.pages import set_up
from tests.benchmark.servers import FilledConsole, Mlflow
from tests.benchmark.timing import medians_ms
from tests.benchmark.workload import make_turns


def pages_of(server, space, chance, turns):
    """The pages that people open most, as a signed-in admin."""
    from django.test import Client

    from apps.access.selectors import organisation_admins
    from apps.conversations.selectors import conversation_key

    (session := Client()).force_login(organisation_admins()[0])
    cookies = {name: cookie.value for name, cookie in session.cookies.items()}
    browser = httpx.Client(base_url=f"{server.installation.url}/s/{space.slug}/", cookies=cookies)
    paths = {
        "Turn list": lambda: "turns/",
        "Turn": lambda: f"turns/{chance.choice(turns)['turn_id']}/",
        "Conversation list": lambda: "conversations/",
        "Conversation": lambda: (
            f"conversations/{conversation_key(space, chance.choice(turns)['conversation_id'])}/"
        ),
        "Overview": lambda: "overview/",
        "Problems": lambda: "problems/",
    }
    return {name: lambda path=path: browser.get(path()) for name, path in paths.items()}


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
            rate = turns_a_second(server, *requests_for(server, turns, 50))
            print(f"{server.name} took the backlog at {rate:,.0f} turns a second.")
            client = stack.enter_context(server.client())
            requests[server, "List 50"] = lambda s=server, c=client: s.list_turns(c)
            requests[server, "Open one"] = lambda s=server, c=client: s.open_turn(
                c, chance.choice(turns)["turn_id"]
            )
        pages = pages_of(ours, source.space, chance, turns)
        times = medians_ms(requests | pages, rounds=100)
        print(
            f"| Median ms | {ours.stored_turns():,} turns | MLflow, {peer.stored_turns():,} |\n|---|---|---|"
        )
        for name in ("List 50", "Open one"):
            own, theirs = times[ours, name], times[peer, name]
            print(f"| {name} | {own:.1f} ({own / theirs:.2f}x) | {theirs:.1f} |")
        for name in pages:
            print(
                f"| {name} page | {times[name]:.1f} ({times[name] / times[peer, 'List 50']:.2f}x its list) | |"
            )


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")
    django.setup()
    main(sys.argv[1])
