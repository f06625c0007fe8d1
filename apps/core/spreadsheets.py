"""CSV that a spreadsheet shows as text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
# Where the list separator is a semicolon, as in Brazil, a spreadsheet starts a new cell at each of these.
_INNER_FORMULA = re.compile(r'([;\t\r\n][ "]*+)(?=[=+\-@])')


def csv_heading(columns: Sequence[str]) -> bytes:
    """Without the byte order mark, Excel reads UTF-8 as the system's code page."""
    return "\ufeff".encode() + csv_rows([columns])


def csv_rows(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue().encode()


def _as_text(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    cell = _INNER_FORMULA.sub(r"\1'", cell)
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
