"""The search index's cost, searches and erasures as a space grows. The method is in docs/performance.md.

It fills the installation that the environment names, so give it an empty one, or one that it filled before:
NIADRA_DATA_DIR=$(mktemp -d) python -m tests.benchmark.search 1000000
"""

import itertools
import multiprocessing
import os
import random
import sys
import time
from datetime import UTC, datetime, timedelta
from statistics import median

import django
import msgspec

from tests.benchmark.workload import TURNS_A_CONVERSATION, make_turns
from tests.support.records import message

BATCH, SAMPLES = 2000, 5000
# One conversation in so many has a question and an answer for each turn.
TALKS_EVERY = 10
CUSTOMERS = 6
QUERIES = {
    "An order number": {"text": "PED-70000123"},
    "A rare word": {"text": "girafa"},
    "A rare word in a message": {"text": "tamandua"},
    "An e-mail address": {"text": "ana.souza7@example.com"},
    "A phone number": {"text": "(11) 90000-0007"},
    "A word that no turn has": {"text": "ornitorrinco"},
    "A word that every turn has": {"text": "entrega"},
    "Three such words": {"text": "entrega grátis verão"},
    "One such word, with a rare agent": {"text": "entrega", "agent": "rare"},
    "A word in the oldest tenth only": {"text": "liquidação"},
    "A common word in messages": {"text": "obrigado"},
    "A common phrase": {"text": '"entrega grátis"'},
    "A phrase of common words that no turn has": {"text": '"price description sku"'},
}
# The words of messages are as unevenly used as those of real text.
_VOCABULARY = [
    "obrigado",
    *("".join(letters) for letters in itertools.product("bcdlmprst", "aeiou", repeat=3)),
]
_WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(_VOCABULARY) + 1)))


def contacts(customer):
    return {"email": f"ana.souza{customer}@example.com", "phone_e164": f"+55119{customer:08}"}


def note_for(number, total):
    """Every turn has an order number of its own, and a few have what the queries and erasures look for."""
    note = f"PED-{70_000_000 + number}" + " liquidação" * (number < total // 10)
    place = number % (total // 5)
    return note + (f" girafa {' '.join(contacts(place).values())}" if place <= CUSTOMERS + 1 else "")


def fill(numbers, total):
    """Stores the intake benchmark's usual turns. Their values are drawn from samples, which is much quicker."""
    from apps.conversations.intake import take_batch
    from apps.core import wire
    from apps.spaces.models import Key
    from apps.turns.ingest.intake import prepare, store
    from apps.turns.records.frames import Frame
    from apps.turns.records.record import TurnRecord

    key, chance = (
        Key.objects.select_related("source__space").earliest("created_at"),
        random.Random(numbers[0]),
    )
    now, prepared, messages = datetime.now(UTC), [], []
    for number in numbers:
        sample, started = chance.choice(_samples), now - timedelta(days=6 * (total - number) / total)
        conversation = number // TURNS_A_CONVERSATION
        where = {"conversation_id": f"conversation-{conversation}"}
        record = sample[0] | where | {"turn_id": f"turn-{number}", "started_at": started, "ended_at": None}
        record["agent"] = {"name": "vendas" if number % (total // 100) else "rare"}
        values = {name: chance.choice(_samples)[1][name] for name in sample[1]}
        values["b:3"] = {"order": note_for(number, total)}
        prepared.append(prepare(key.source, Frame(wire.convert(record, TurnRecord)), values))
        if conversation % TALKS_EVERY == 0:
            where["handles"] = [{"type": "phone_e164", "value": f"+55219{conversation:08}"}]
            for role, length in ("customer", 12), ("ai_agent", 35):
                words = chance.choices(_VOCABULARY, cum_weights=_WEIGHTS, k=length) + ["tamanduá"] * (
                    number == 0
                )
                messages.append(message(" ".join(words), role=role, occurred_at=started, **where))
    store(key.source.space, prepared)
    for start in range(0, len(messages), 500):
        assert not take_batch(key, msgspec.json.encode({"items": messages[start : start + 500]})).errors


_samples = []


def populate(total):
    from django.db import connections

    for record in make_turns(min(SAMPLES, total // 20)):
        values = {name: msgspec.json.encode(blob.pop("content")) for name, blob in record["blobs"].items()}
        _samples.append((record, {name: msgspec.Raw(value) for name, value in values.items()}))
    connections.close_all()
    batches = [(range(start, min(start + BATCH, total)), total) for start in range(0, total, BATCH)]
    with multiprocessing.get_context("fork").Pool() as pool:
        pool.starmap(fill, batches, chunksize=1)


def database_bytes():
    from django.db import connection

    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("VACUUM ANALYZE")
            cursor.execute("SELECT pg_database_size(current_database())")
        else:
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return cursor.fetchone()[0]


def timed(work):
    """Returns the result, the milliseconds that passed, and those of this process's CPU."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, (time.perf_counter() - wall) * 1000, (time.process_time() - cpu) * 1000


def report_indexing(space):
    from apps.search.indexing import update_all

    before, turns = database_bytes(), space.turns.count()
    _result, wall, cpu = timed(update_all)
    added = database_bytes() - before
    print(
        f"Indexed {turns:,} turns and {space.messages.count():,} messages in {wall / 1000:.1f} s, with "
        f"{cpu / turns:.3f} ms of CPU and {added / turns:.0f} bytes a turn ({added / before:.1%} more)."
    )


def report_searches(api):
    print("| First page | Median ms | CPU ms | Turns | Cut short |\n|---|---|---|---|---|")
    searches = [(name, "/v1/turns/search", body) for name, body in QUERIES.items()]
    for name in ("A rare word", "A word that every turn has", "A common word in messages"):
        searches.append((f"{name}, in conversations", "/v1/conversations/search", QUERIES[name]))
    for name, *request in searches:
        runs = [timed(lambda request=request: api.post(*request).json()) for _run in range(5)]
        page, wall, cpu = runs[-1][0], median(run[1] for run in runs), median(run[2] for run in runs)
        print(f"| {name} | {wall:.0f} | {cpu:.0f} | {len(page['items'])} | {'yes' * page['cut_short']} |")


def report_erasures(api):
    """Each customer is mentioned in five turns that are far apart. A later run takes the next customer."""
    from apps.privacy.erasure import run_erasures
    from apps.privacy.models import Erasure

    for kind, value in contacts(Erasure.objects.count() // 2 % CUSTOMERS).items():
        asked = api.post("/v1/forget", {"target": "handle", "handle": {"type": kind, "value": value}}).json()
        _result, wall, cpu = timed(run_erasures)
        done = api.get(f"/v1/forget/{asked['request_id']}").json()
        assert done["status"] == "completed"
        print(
            f"Erased {done['erased']['mentions']} mentions of a {kind} in {wall:.0f} ms, {cpu:.0f} of them CPU."
        )


def main(total):
    from apps.audit.actors import operator
    from apps.operations.management.base import prepare_database
    from apps.spaces.models import Space
    from apps.spaces.services.keys import issue_key
    from niadra_console.processes import warm_up
    from tests.support.world import Api, World

    prepare_database()
    if not Space.objects.exists():
        World()
        populate(total)
    space = Space.objects.get(slug="acme-sandbox")
    warm_up()
    report_indexing(space)
    api = Api(issue_key(space.sources.get(), scopes=["replay", "admin"], actor=operator()).secret)
    report_searches(api)
    report_erasures(api)


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")
    django.setup()
    main(int(sys.argv[1]))
