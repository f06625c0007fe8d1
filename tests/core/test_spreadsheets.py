import csv

import pytest

from apps.core.spreadsheets import csv_rows


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("text", ["=1+1", " @SUM(A1)", "x;=1+1;", 'x;"=1+1"', "x\n-2+3", "x\t+1"])
def test_no_cell_is_a_formula_whichever_separator_the_spreadsheet_expects(text, separator):
    rows = csv.reader(csv_rows([["first", text]]).decode().splitlines(), delimiter=separator)
    assert [cell for row in rows for cell in row if cell.strip().startswith(tuple("=+-@"))] == []
