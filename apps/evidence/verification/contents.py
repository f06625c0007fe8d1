"""Accounts for every turn and message of a day: each is there unchanged, or a receipt says what became of it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import date, timedelta
from uuid import UUID

from apps.audit.models import Receipt
from apps.core.crypto import merkle
from apps.core.days import start_of
from apps.core.db.paging import paginate
from apps.evidence.parts import TURNS, Part
from apps.evidence.selectors import sealed_leaves
from apps.evidence.verification.receipts import intact
from apps.evidence.verification.records import REWRITTEN, judge
from apps.evidence.verification.report import Break, DayReport
from apps.turns.models import Turn

CHUNK = 500

_SCRATCH_TABLES = """
    CREATE TABLE sealed (position INTEGER PRIMARY KEY, digest BLOB, record BLOB);
    CREATE TABLE present (id TEXT, digest BLOB, record BLOB);
    CREATE TABLE removed (digest BLOB);
"""
# A seal from before messages were sealed has no member for them.
_NO_LEAVES = dict.fromkeys(("root", "records_root"), merkle.Tree().root().hex())


def check_part(chain_id: UUID, part: Part, report: DayReport) -> None:
    # A day's digests may not fit in memory. SQLite keeps a nameless database in a temporary file.
    with closing(sqlite3.connect("")) as scratch:
        scratch.executescript(_SCRATCH_TABLES)
        scratch.executemany("INSERT INTO present VALUES (?, ?, ?)", _checked_entries(chain_id, part, report))
        # These are read after the entries, so that one which is swept meanwhile is in one table or the other.
        scratch.executemany("INSERT INTO removed VALUES (?)", _removed_digests(chain_id, part, report.day))
        _find_restored(scratch, chain_id, part, report)
        if not report.sealed:
            if part is TURNS:
                _find_unindexed_turns(chain_id, report)
        elif _load_leaves(scratch, chain_id, part, report):
            _compare_with_leaves(scratch, part, report)


def _checked_entries(chain_id: UUID, part: Part, report: DayReport) -> Iterator[tuple[str, bytes, bytes]]:
    cursor: str | None = ""
    while cursor is not None:
        page = paginate(part.entries(chain_id, report.day), part.order, cursor, CHUNK)
        cursor = page.next_cursor
        verdicts = judge(chain_id, part, page.items)
        for entry in page.items:
            report.count(part, "present")
            verdict = verdicts.get(entry.pk)
            if verdict == REWRITTEN:
                report.count(part, "rewritten")
            elif verdict:
                report.add(Break.of(part, verdict, part.id_of(entry)))
            yield part.id_of(entry), bytes(entry.digest), bytes(entry.record_digest)


def _removed_digests(chain_id: UUID, part: Part, day: date) -> Iterator[tuple[bytes]]:
    deletions = Receipt.objects.filter(
        chain_id=chain_id, action=f"{part.name}.deleted", detail__days__icontains=str(day)
    )
    return ((bytes.fromhex(item),) for receipt in intact(deletions) for item in receipt.item_ids)


def _find_restored(scratch: sqlite3.Connection, chain_id: UUID, part: Part, report: DayReport) -> None:
    for row_id, digest in scratch.execute("SELECT id, digest FROM present WHERE digest IN removed"):
        if part.entries(chain_id, report.day).filter(**{part.order[0]: row_id}, digest=digest).exists():
            report.add(Break.of(part, "index_row_restored", row_id))


def _find_unindexed_turns(chain_id: UUID, report: DayReport) -> None:
    """Until the day is sealed, only a kept turn's own row shows that it should have an index row."""
    start = start_of(report.day)
    kept = Turn.objects.filter(
        space_id=chain_id, kept_since__gte=start, kept_at__gte=start, kept_at__lt=start + timedelta(days=1)
    )
    for turn_id in kept.filter(index_entry=None).values_list("turn_id", flat=True).iterator():
        report.add(Break("index_row_missing", turn_id=turn_id))


def _load_leaves(scratch: sqlite3.Connection, chain_id: UUID, part: Part, report: DayReport) -> bool:
    """Returns whether they are the sealed ones. If not, comparing with them would blame the wrong rows."""
    assert report.sealed
    index_tree, record_tree = merkle.Tree(), merkle.Tree()

    def rows() -> Iterator[tuple[int, bytes, bytes]]:
        for position, (digest, record) in enumerate(sealed_leaves(chain_id, report.day, part.name)):
            index_tree.add(digest)
            record_tree.add(record)
            yield position, digest, record

    scratch.executemany("INSERT INTO sealed VALUES (?, ?, ?)", rows())
    sealed = report.sealed.get(part.name, _NO_LEAVES)
    genuine = (index_tree.root().hex(), record_tree.root().hex()) == (sealed["root"], sealed["records_root"])
    if not genuine:
        report.add(Break("leaves_mismatch"))
    return genuine


def _compare_with_leaves(scratch: sqlite3.Connection, part: Part, report: DayReport) -> None:
    scratch.execute("CREATE INDEX by_digest ON sealed (digest, record)")
    unsealed = """
        SELECT id FROM present WHERE NOT EXISTS
        (SELECT 1 FROM sealed WHERE sealed.digest = present.digest AND sealed.record = present.record)
    """
    for (row_id,) in scratch.execute(unsealed):
        report.add(Break.of(part, "index_row_unsealed", row_id))
    absent = "SELECT position, digest IN removed FROM sealed WHERE digest NOT IN (SELECT digest FROM present)"
    for position, lawfully in scratch.execute(absent):
        if lawfully:
            report.count(part, "removed")
        else:
            report.add(Break("index_row_missing" if part is TURNS else "message_missing", position=position))
