"""Reads a list of ids as a help desk exports it, a spreadsheet saves it, or someone pastes it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from django.utils.translation import gettext as _

from apps.core.errors import Invalid
from apps.turns.storage.keeping import MAX_TICKET

MAX_IDS = 500
MAX_BYTES = 2_000_000
MAX_ID_LENGTH = 512

_SEPARATORS = "\t;,|"
_ROWS_ABOVE_HEADER = 20
_WHOSE = "(customer|requester|contact|user|client)?"
_OF = "(idd[aoe])?"
# Headings, without case, accents or punctuation. A row is looked up by the first of these that it has filled in.
_ID_COLUMNS = [
    re.compile(pattern)
    for pattern in (
        rf"{_OF}(conversation|conversa|conversacion|conv)(id)?s?|(session|chat|thread)ids?",
        rf"{_OF}(task|tarefa|tarea)(id)?s?",
        rf"{_OF}(turn|turno)(id)?s?",
        rf"{_WHOSE}(phone|telephone|mobile|whatsapp|telefone|telefono|celular)(number|no)?s?(docliente)?",
        rf"{_WHOSE}email(address(es)?)?s?(docliente)?",
        r"ids?",
    )
]
_TICKET_COLUMN = re.compile(
    rf"{_OF}(ticket|case|chamado|protocolo)(id|number|no|ref|reference)?|reference|issuekey"
)
_WORDS = re.compile(r"[^@]*[^\W\d]\S*\s+[^@]+")
# A spreadsheet's note of its separator, and the fence around a list copied from a chat.
_NOT_A_ROW = ("sep=", "```")
_WHOLE_NUMBER = re.compile(r"^(\d+)\.0$")
_KEPT_AS_TEXT = re.compile(r"=\"(.*)\"|'([+=\-\d].*)")


class Listed(NamedTuple):
    text: str
    ticket: str = ""


@dataclass
class IdList:
    entries: list[Listed]
    # The headings that were used, as the file spells them.
    columns: list[str] = field(default_factory=list)
    ticket_column: str = ""
    # Lines that have something on them, but no id.
    skipped_lines: list[int] = field(default_factory=list)


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def cell(self, position: int | None) -> str:
        return self.cells[position] if position is not None and position < len(self.cells) else ""


def read_file(data: bytes, column: str = "") -> IdList:
    if len(data) > MAX_BYTES:
        raise Invalid("", _("The file is over 2 MB. Export fewer rows or columns."))
    try:
        return read_text(data.decode("utf-8-sig"), column)
    except UnicodeError:
        raise Invalid(
            "", _("The file is not UTF-8 text. Save it as “CSV UTF-8”, or paste its cells.")
        ) from None


def read_text(text: str, column: str = "") -> IdList:
    """`column` is the heading of the column of ids, for a table whose headings are not the usual ones."""
    if "\0" in text:
        raise Invalid("", _("The list has a NUL character. Save it as “CSV UTF-8”, or paste its cells."))
    headings = [re.compile(re.escape(_folded(column)))] if _folded(column) else _ID_COLUMNS
    headers = {mark: header for mark in _SEPARATORS if (header := _header(text, mark, headings))}
    if headers:
        mark = min(headers, key=lambda mark: (-len(headers[mark].cells), headers[mark].line))
        found = _read_table(_rows(text, mark), headers[mark], headings)
    elif column:
        raise Invalid("column", _("no column has this heading"))
    else:
        found = _read_bare(text)

    found.entries = list(dict.fromkeys(found.entries))
    if not found.entries:
        raise Invalid("", _("The list has no ids."))
    if len(found.entries) > MAX_IDS:
        too_many = _("The list has %(count)d ids. Split it into lists of at most %(most)d.")
        raise Invalid("", too_many % {"count": len(found.entries), "most": MAX_IDS})
    return found


def _header(text: str, mark: str, headings: list[re.Pattern[str]]) -> _Row | None:
    header = None
    try:
        for _count, row in zip(range(_ROWS_ABOVE_HEADER), _rows(text, mark), strict=False):
            # A lone heading, such as "Conversations", may be the title above the real ones.
            if _id_positions(row, headings) and (not header or len(header.filled) == 1):
                header = row
    except Invalid:
        pass  # Quotes pair up only under the right separator.
    return header


def _id_positions(header: _Row, headings: list[re.Pattern[str]]) -> list[int]:
    names = [_folded(cell) for cell in header.cells]
    return [place for heading in headings for place, name in enumerate(names) if heading.fullmatch(name)]


def _read_table(rows: Iterator[_Row], header: _Row, headings: list[re.Pattern[str]]) -> IdList:
    names = [_folded(cell) for cell in header.cells]
    ids = _id_positions(header, headings)
    tickets = [
        place for place, name in enumerate(names) if _TICKET_COLUMN.fullmatch(name) and place not in ids
    ]
    if len(ids) > 1 and names[ids[-1]] == "id":
        # Beside a better column, a help desk's own "Id" is its ticket number.
        tickets.append(ids.pop())
    ticket = next(iter(tickets), None)

    found = IdList([], [header.cells[place] for place in ids], header.cell(ticket))
    for row in rows:
        if row.line <= header.line or row.cells == header.cells:
            continue
        if text := next(filter(None, map(row.cell, ids)), ""):
            found.entries.append(_listed(row, text, row.cell(ticket)))
        else:
            found.skipped_lines.append(row.line)
    return found


def _read_bare(text: str) -> IdList:
    """No headings: ids down one column, or along one line."""
    last_line = text.strip("\r\n ").splitlines()[-1:]
    rows = list(_rows(text, max(_SEPARATORS, key="".join(last_line).count)))
    found = IdList([])
    while rows and _is_title(rows[0]) and not _is_title(rows[-1]):
        found.skipped_lines.append(rows.pop(0).line)
    if len(rows) > 1 and (wide := next((row for row in rows if len(row.filled) > 1), None)):
        unclear = _(
            "Line %(line)d has several columns, and no heading says which holds the ids. "
            "Give that column's heading below, or list one id a line."
        )
        raise Invalid("", unclear % {"line": wide.line})
    found.entries = [_listed(row, cell) for row in rows for cell in row.filled]
    return found


def _is_title(row: _Row) -> bool:
    return bool(_WORDS.fullmatch(row.filled[0][:MAX_ID_LENGTH]))


def _listed(row: _Row, text: str, ticket: str = "") -> Listed:
    if len(text) > MAX_ID_LENGTH or len(ticket) > MAX_TICKET:
        too_long = _("Line %(line)d has an id over %(id)d characters, or a ticket over %(ticket)d.")
        raise Invalid("", too_long % {"line": row.line, "id": MAX_ID_LENGTH, "ticket": MAX_TICKET})
    return Listed(text, _WHOLE_NUMBER.sub(r"\1", ticket))


def _rows(text: str, mark: str) -> Iterator[_Row]:
    """Those with something in them."""
    # Strict, or one stray quote would silently swallow every row after it.
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=mark, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            row = _Row(line, [_bare(cell) for cell in cells])
            if row.filled and not row.cells[0].startswith(_NOT_A_ROW):
                yield row
            line = reader.line_num + 1
    except csv.Error:
        broken = _("Line %(line)d has a quotation mark that does not pair up, or a very long cell.")
        raise Invalid("", broken % {"line": line}) from None


def _bare(cell: str) -> str:
    """Without what exports add to stop a spreadsheet from reading text as a number or a formula."""
    guarded = _KEPT_AS_TEXT.fullmatch(cell := cell.strip())
    return (guarded[1] or guarded[2] or "") if guarded else cell


def _folded(heading: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", heading[:100]).casefold()))
