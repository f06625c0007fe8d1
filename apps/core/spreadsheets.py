"""CSV that a spreadsheet shows as text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")
# Where the list separator is a semicolon, as in Brazil, a spreadsheet also starts a new cell after a
# semicolon, tab or line break. A formula could begin there.
_INNER_FORMULA = re.compile(r'([;\t\r\n][ "]*+)(?=[=+\-@])')


def csv_heading(columns: Sequence[str]) -> bytes:
    """Returns the first line with a byte order mark, without which Excel does not read the file as UTF-8."""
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
