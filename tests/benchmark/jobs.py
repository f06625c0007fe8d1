"""Seals and then sweeps the installation that `tests.benchmark.pages` filled. It deletes that data.

Run it with the same environment: python -m tests.benchmark.jobs
"""

import os
import resource
import subprocess
import time
from datetime import UTC, datetime, timedelta
from itertools import islice

import django
import time_machine

from tests.benchmark.pages import set_up
from tests.benchmark.workload import make_turns
from tests.support.installation import MOVE_THE_CLOCK, manage_after

SWEEP_SECONDS = 20
KEPT_IN_A_DAY = 1_000_000


def command(days_ahead, name):
    manage = manage_after(MOVE_THE_CLOCK.format(days=days_ahead))
    return subprocess.Popen([*manage, name], stdout=subprocess.DEVNULL)


def index_as_kept(space):
    """With random digests: a seal reads nothing else."""
    from apps.core.db import bulk
    from apps.turns.models import IndexEntry

    now = datetime.now(UTC)
    turns = (
        space.turns.filter(kept_at=None)
        .values("space_id", "cohort_id", "turn_id", "started_at", "id")[:KEPT_IN_A_DAY]
        .iterator()
    )
    while chunk := list(islice(turns, 5000)):
        for row in chunk:
            row |= {"row_id": row.pop("id"), "day": now.date(), "kept_at": now}
            row |= {"digest": os.urandom(32), "record_digest": os.urandom(32)}
        bulk.insert_new(IndexEntry, chunk)


def seal(space):
    index_as_kept(space)
    started = time.perf_counter()
    assert command(1, "seal").wait() == 0
    seconds, mib = (
        time.perf_counter() - started,
        resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024,
    )
    print(f"Sealed {space.index_entries.count():,} kept turns in {seconds:.1f} s and {mib:.0f} MiB")


def sweep_with_little_to_delete():
    """The second run finds almost nothing, and so shows what a sweep costs just to look."""
    assert command(0, "retain").wait() == 0
    started = time.perf_counter()
    assert command(0, "retain").wait() == 0
    print(f"A sweep with little to delete took {time.perf_counter() - started:.1f} s")


def sweep(space):
    import msgspec

    from apps.audit.models import Receipt
    from apps.turns.ingest.intake import take_turns

    source, turns = space.sources.earliest("created_at"), make_turns(10**6, seed=time.time())
    receipts = Receipt.objects.filter(chain_id=space.id).order_by("seq")
    deletions = receipts.filter(action="turns.deleted", seq__gt=receipts.last().seq)
    sweeper, waits = command(40, "retain"), []
    while not deletions.exists():
        time.sleep(0.1)
    deadline = time.monotonic() + SWEEP_SECONDS
    with time_machine.travel(datetime.now(UTC) + timedelta(days=40)):
        while time.monotonic() < deadline and sweeper.poll() is None:
            body = msgspec.json.encode({"turns": list(islice(turns, 50))})
            started = time.perf_counter()
            assert take_turns(source, body).accepted == 50
            waits.append(time.perf_counter() - started)
    sweeper.terminate()
    first, *later = deletions
    rate = (
        sum(int(receipt.detail["deleted"]) for receipt in later) / (later[-1].at - first.at).total_seconds()
    )
    print(
        f"Swept {rate:,.0f} turns a second while taking {50 * len(waits):,}; the slowest batch took {max(waits):.2f} s"
    )


if __name__ == "__main__":
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")
    django.setup()
    sandbox = set_up()
    sweep_with_little_to_delete()
    seal(sandbox)
    sweep(sandbox)
