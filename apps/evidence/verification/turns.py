"""Accounts for every turn kept on a day: each is there unchanged, or a receipt says what became of it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import date, timedelta
from uuid import UUID

from apps.audit.models import Receipt
from apps.core.crypto import merkle
from apps.core.crypto.canonical import raw_digest
from apps.core.days import day_of, start_of
from apps.core.db.paging import paginate
from apps.evidence.selectors import sealed_leaves
from apps.evidence.verification.receipts import intact
from apps.evidence.verification.records import REWRITTEN, judge_records
from apps.evidence.verification.report import Break, DayReport
from apps.turns.models import Cohort, IndexEntry, Turn
from apps.turns.storage.index import hashed_fields

CHUNK = 500

_SCRATCH_TABLES = """
    CREATE TABLE sealed (position INTEGER PRIMARY KEY, digest BLOB, record BLOB);
    CREATE TABLE present (row_id INTEGER PRIMARY KEY, turn_id TEXT, digest BLOB, record BLOB);
    CREATE TABLE removed (digest BLOB);
"""


def check_turns(chain_id: UUID, report: DayReport) -> None:
    # A day's digests may not fit in memory. SQLite keeps a nameless database in a temporary file.
    with closing(sqlite3.connect("")) as scratch:
        scratch.executescript(_SCRATCH_TABLES)
        scratch.executemany("INSERT INTO present VALUES (?, ?, ?, ?)", _checked_entries(chain_id, report))
        # Read after the entries, so that one which is swept meanwhile is in one table or the other.
        scratch.executemany("INSERT INTO removed VALUES (?)", _removed_digests(chain_id, report.day))
        _find_restored(scratch, report)
        if not report.sealed:
            _find_unindexed(chain_id, report)
        elif _load_leaves(scratch, chain_id, report):
            _compare_with_leaves(scratch, report)
    report.turns_checked = True


def _checked_entries(chain_id: UUID, report: DayReport) -> Iterator[tuple[int, str, bytes, bytes]]:
    entries = IndexEntry.objects.filter(space_id=chain_id, day=report.day)
    cursor: str | None = ""
    while cursor is not None:
        page = paginate(entries, ("turn_id", "row_id"), cursor, CHUNK)
        cursor = page.next_cursor
        cohorts = Cohort.objects.in_bulk({entry.cohort_id for entry in page.items})
        verdicts = judge_records(page.items)
        for entry in page.items:
            report.counts["present"] += 1
            verdict = verdicts.get(entry.row_id)
            if not _gives_its_digest(entry, cohorts.get(entry.cohort_id)):
                report.add(Break("index_row_altered", turn_id=entry.turn_id))
            elif verdict == REWRITTEN:
                report.counts["rewritten"] += 1
            elif verdict:
                report.add(Break(verdict, turn_id=entry.turn_id))
            yield entry.row_id, entry.turn_id, bytes(entry.digest), bytes(entry.record_digest)


def _gives_its_digest(entry: IndexEntry, cohort: Cohort | None) -> bool:
    if not cohort or entry.day != day_of(entry.kept_at):
        return False
    return raw_digest(hashed_fields(cohort, entry.turn_id, entry.started_at, entry.kept_at)) == entry.digest


def _removed_digests(chain_id: UUID, day: date) -> Iterator[tuple[bytes]]:
    deletions = Receipt.objects.filter(
        chain_id=chain_id, action="turns.deleted", detail__days__icontains=str(day)
    )
    return ((bytes.fromhex(item),) for receipt in intact(deletions) for item in receipt.item_ids)


def _find_restored(scratch: sqlite3.Connection, report: DayReport) -> None:
    for row_id, turn_id, digest in scratch.execute(
        "SELECT row_id, turn_id, digest FROM present WHERE digest IN removed"
    ):
        if IndexEntry.objects.filter(row_id=row_id, digest=digest).exists():
            report.add(Break("index_row_restored", turn_id=turn_id))


def _find_unindexed(chain_id: UUID, report: DayReport) -> None:
    """Before the seal, only its turn shows that an index row should exist."""
    start = start_of(report.day)
    kept = Turn.objects.filter(
        space_id=chain_id, kept_since__gte=start, kept_at__gte=start, kept_at__lt=start + timedelta(days=1)
    )
    for turn_id in kept.filter(index_entry=None).values_list("turn_id", flat=True).iterator():
        report.add(Break("index_row_missing", turn_id=turn_id))


def _load_leaves(scratch: sqlite3.Connection, chain_id: UUID, report: DayReport) -> bool:
    """Whether they are the sealed ones. If not, comparing with them would blame the wrong rows."""
    assert report.sealed
    index_tree, record_tree = merkle.Tree(), merkle.Tree()

    def rows() -> Iterator[tuple[int, bytes, bytes]]:
        for position, (digest, record) in enumerate(sealed_leaves(chain_id, report.day)):
            index_tree.add(digest)
            record_tree.add(record)
            yield position, digest, record

    scratch.executemany("INSERT INTO sealed VALUES (?, ?, ?)", rows())
    sealed = report.sealed["turns"]
    genuine = (index_tree.root().hex(), record_tree.root().hex()) == (sealed["root"], sealed["records_root"])
    if not genuine:
        report.add(Break("leaves_mismatch"))
    return genuine


def _compare_with_leaves(scratch: sqlite3.Connection, report: DayReport) -> None:
    scratch.execute("CREATE INDEX by_digest ON sealed (digest, record)")
    unsealed = """
        SELECT turn_id FROM present WHERE NOT EXISTS
        (SELECT 1 FROM sealed WHERE sealed.digest = present.digest AND sealed.record = present.record)
    """
    for (turn_id,) in scratch.execute(unsealed):
        report.add(Break("index_row_unsealed", turn_id=turn_id))
    absent = "SELECT position, digest IN removed FROM sealed WHERE digest NOT IN (SELECT digest FROM present)"
    for position, lawfully in scratch.execute(absent):
        if lawfully:
            report.counts["removed"] += 1
        else:
            report.add(Break("index_row_missing", position=position))
