"""Reads a list of ids as a help desk exports it, a spreadsheet saves it, or someone pastes it."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from django.utils.translation import gettext as _

from apps.complaints.list_files import text_of
from apps.core.errors import Invalid
from apps.turns.storage.keeping import MAX_TICKET

MAX_IDS = 500
MAX_ROWS = 2000
MAX_FALLBACKS = 7
MAX_ID_LENGTH = 512

_SEPARATORS = "\t;,|"
_ROWS_ABOVE_HEADER = 20
_WHOSE = "(customer|requester|contact|user|client)?"
_WHOSE_AFTER = "((d[aeo]|del)?(cliente|contato|contacto|solicitante|usuario))?"
_OF = "(id(d[aoe]|del|dela)?)?"
_NUMBER_OF = "((numero|num|nro|no|n)(d[aeo]|del)?)?"
_PHONE = "(phone|telephone|mobile|cell|cellphone|whatsapp|whats|wpp|telefone|telefono|tel|fone|celular|movil)"
_AREA = "((com)?(ddd|ddi)|with(area|country)code)?"
# Headings, without case, accents or punctuation. A row's cells are tried in this order until one matches.
_ID_COLUMNS = [
    re.compile(pattern)
    for pattern in (
        rf"{_OF}(conversation|conversa|conversacion|conv)(id)?s?|(session|chat|thread)ids?",
        rf"{_OF}(task|tarefa|tarea)(id)?s?",
        # "Turno" alone usually means a work shift.
        r"turn(id)?s?|turnoid|id(d[aoe]|del)?turno",
        rf"{_WHOSE}{_NUMBER_OF}{_PHONE}{{1,2}}(number|no|id|principal)?s?[0-9]?{_WHOSE_AFTER}{_AREA}|waid",
        rf"{_WHOSE}(enderecode)?(email|correo)(address(es)?)?s?[0-9]?{_WHOSE_AFTER}",
        r"(customer|client|user|appuser)ids?|id(do|del)?(cliente|usuario)|cpf|cnpj",
        r"ids?",
    )
]
_TICKET_COLUMN = re.compile(
    rf"{_OF}{_NUMBER_OF}(ticket|case|chamado|protocolo)(id|number|no|ref|reference)?|reference|issuekey"
)
# A spreadsheet's note of its separator, and the fence around a list copied from a chat.
_NOT_A_ROW = ("sep=", "```")
# A row with a number, a phone or an address is data, even if another of its cells says "WhatsApp" or "E-mail".
_VALUE = re.compile(r"[+(#]?\d[\d ().-]*|[^@\s]+@\S+")
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d+E\+\d|00?$)", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"^(\d+)\.0$")
_KEPT_AS_TEXT = re.compile(r"=\"(.*)\"|'([+=\-\d].*)")


class Listed(NamedTuple):
    """One row of a list. Its text is empty when it has no id."""

    text: str
    ticket: str = ""
    # The row's other ids, to try when the first matches nothing.
    fallbacks: tuple[str, ...] = ()
    # More than one when the row is repeated.
    lines: tuple[int, ...] = ()


@dataclass
class IdList:
    entries: list[Listed]
    # The headings that were used, as the file spells them.
    columns: list[str] = field(default_factory=list)
    ticket_column: str = ""


class _Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    def cell(self, position: int | None) -> str:
        return self.cells[position] if position is not None and position < len(self.cells) else ""


def read_file(data: bytes, column: str = "") -> IdList:
    return read_text(text_of(data), column)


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

    count = sum(bool(entry.text) for entry in found.entries)
    if not count:
        raise Invalid("", _("The list has no ids."))
    if count > MAX_IDS:
        too_many = _("The list has %(count)d ids. Split it into lists of at most %(most)d.")
        raise Invalid("", too_many % {"count": count, "most": MAX_IDS})
    return found


def _merged(entries: Iterable[Listed]) -> list[Listed]:
    """A repeated row becomes one entry that has all of its line numbers."""
    lines: dict[Listed, tuple[int, ...]] = {}
    for count, entry in enumerate(entries, 1):
        if count > MAX_ROWS:
            too_long = _("The list has over %(rows)d rows. Split it into lists of at most %(most)d ids.")
            raise Invalid("", too_long % {"rows": MAX_ROWS, "most": MAX_IDS})
        row = entry._replace(lines=())
        lines[row] = lines.get(row, ()) + entry.lines
    return [row._replace(lines=numbers) for row, numbers in lines.items()]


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
    if any(map(_VALUE.fullmatch, header.cells)):
        return []
    names = [_folded(cell) for cell in header.cells]
    return [place for heading in headings for place, name in enumerate(names) if heading.fullmatch(name)]


def _read_table(rows: Iterator[_Row], header: _Row, headings: list[re.Pattern[str]]) -> IdList:
    names = [_folded(cell) for cell in header.cells]
    ids = _id_positions(header, headings)
    tickets = [
        place for place, name in enumerate(names) if _TICKET_COLUMN.fullmatch(name) and place not in ids
    ]
    own_id = ids.pop() if len(ids) > 1 and names[ids[-1]] == "id" else None
    # Beside a better column, a help desk's own "Id" is its ticket number.
    ticket = next(iter(tickets), own_id)

    def entry(row: _Row) -> Listed:
        texts = [row.cell(place) for place in ids]
        # A ticket number is not tried, since it could equal some other customer's id by chance.
        if not row.cell(own_id).lstrip("#").replace(".", "").isdigit():
            texts.append(row.cell(own_id))
        return _listed(row, texts, row.cell(ticket))

    def is_data(row: _Row) -> bool:
        if row.line > header.line:
            return row.cells != header.cells
        # One column may hold several lists, each under its own heading. Only titles and headings are left out.
        could_be_id = any(re.search(r"[\d@]", row.cell(place)) for place in ids)
        return len(header.filled) == 1 and could_be_id and not _id_positions(row, headings)

    entries = _merged(map(entry, filter(is_data, rows)))
    return IdList(entries, [header.cells[place] for place in ids], header.cell(ticket))


def _read_bare(text: str) -> IdList:
    """Reads a list with no headings: ids down one column, or along one line."""
    last_line = _DECIMAL_COMMA.sub("", "".join(text.strip("\r\n ").splitlines()[-1:]))
    rows = list(islice(_rows(text, max(_SEPARATORS, key=last_line.count)), MAX_ROWS + 1))
    wide = [row for row in rows if len(row.filled) > 1]
    if len(wide) > max(len(rows) / 2, 1):
        unclear = _(
            "Line %(line)d has several columns, and no heading says which holds the ids. "
            "Give that column's heading below, or list one id a line."
        )
        raise Invalid("", unclear % {"line": wide[0].line})
    return IdList(_merged(_listed(row, [cell]) for row in rows for cell in row.filled))


def _listed(row: _Row, texts: list[str], ticket: str = "") -> Listed:
    if max(map(len, texts)) > MAX_ID_LENGTH or len(ticket) > MAX_TICKET:
        too_long = _("Line %(line)d has an id over %(id)d characters, or a ticket over %(ticket)d.")
        raise Invalid("", too_long % {"line": row.line, "id": MAX_ID_LENGTH, "ticket": MAX_TICKET})
    first, *others = list(dict.fromkeys(filter(None, texts))) or [""]
    return Listed(first, _WHOLE_NUMBER.sub(r"\1", ticket), tuple(others[:MAX_FALLBACKS]), (row.line,))


def _rows(text: str, mark: str) -> Iterator[_Row]:
    """The rows that are not blank."""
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
