"""Turns an uploaded list into text: CSV or plain text as spreadsheets save it, or an `.xlsx` workbook."""

import csv
import io
from zipfile import ZipFile

from charset_normalizer import from_bytes
from django.utils.translation import gettext as _

from apps.core.errors import Invalid

MAX_BYTES = 2_000_000
MAX_UNPACKED_BYTES = 10_000_000
MAX_SHEET_ROWS, MAX_SHEET_COLUMNS = 10_000, 200


def text_of(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise Invalid("", _("The file is over 2 MB. Export fewer rows or columns."))
    if data.startswith(b"PK\x03\x04"):
        return _workbook_as_text(data)
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=float("inf")).best()
    if text is None or "\0" in str(text):
        raise Invalid(
            "", _("This file is not text or an .xlsx workbook. Save it as one, or paste its cells.")
        )
    return str(text)


def _workbook_as_text(data: bytes) -> str:
    """Tab-separated, with one line for each row, so that line numbers are the sheet's row numbers."""
    try:
        sheets = _filled_sheets(data)
    except Invalid:
        raise
    except Exception:  # openpyxl passes on whatever its ZIP and XML readers raise for a damaged file.
        raise Invalid(
            "", _("This workbook cannot be read. Save it again as .xlsx, or paste its cells.")
        ) from None
    if len(sheets) > 1:
        several = _("Several sheets have content: %(names)s. Upload one sheet, or paste its cells.")
        raise Invalid("", several % {"names": ", ".join(sheets)})
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(next(iter(sheets.values()), []))
    return text.getvalue()


def _filled_sheets(data: bytes) -> dict[str, list[list[str]]]:
    import openpyxl  # It is slow to import, and few installations ever read a workbook.

    too_large = Invalid("", _("The workbook is too large. Export fewer rows or columns."))
    if sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist()) > MAX_UNPACKED_BYTES:
        raise too_large
    sheets = {}
    rows_left = MAX_SHEET_ROWS
    for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
        if sheet.sheet_state != "visible":
            continue
        # Some exporters declare a wrong size, and openpyxl would stop there.
        sheet.reset_dimensions()
        rows = []
        for row in sheet.iter_rows(values_only=True):
            if not (rows_left := rows_left - 1) or any(row[MAX_SHEET_COLUMNS:]):
                raise too_large
            rows.append([_cell_as_text(cell) for cell in row[:MAX_SHEET_COLUMNS]])
        if any(map(any, rows)):
            sheets[sheet.title] = rows
    return sheets


def _cell_as_text(cell: object) -> str:
    # A workbook stores a phone number that was typed without punctuation as a number.
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return "" if cell is None else " ".join(str(cell).splitlines())
