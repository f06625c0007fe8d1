import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.complaints.id_lists import read_file, read_text
from apps.core.errors import Invalid

TABLE = [
    ["Ticket ID", "Subject", "Channel", "Conversation ID", "Requester e-mail"],
    ["1042", 'Late; "again", too\nlate', "Email", "conv-1", "a@example.com"],
    ["1043", "Inspeção", "Phone", "", "inês@example.com"],
    ["1044", "No id at all", "Chat", "", ""],
    ["1045", "Refund", "Chat", "007,a;b", ""],
]
ENTRIES = [
    ("conv-1", "1042", ("a@example.com",)),
    ("inês@example.com", "1043", ()),
    ("", "1044", ()),
    ("007,a;b", "1045", ()),
]


def texts(text, column=""):
    return [entry.text for entry in read_text(text, column).entries]


@given(
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    above=st.sampled_from([[], [["Conversations"]], [["Open complaints, March", "", ""], []], [["sep=;"]]]),
    gap=st.sampled_from([[], [[]], [["", "", ""]]]),
    order=st.permutations(range(5)),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
)
def test_a_table_reads_the_same_however_it_is_saved(
    separator, line_end, quoting, above, gap, order, encoding
):
    saved = io.StringIO()
    rows = [line for row in TABLE for line in [[row[place] for place in order], *gap]]
    csv.writer(saved, delimiter=separator, lineterminator="\n", quoting=quoting).writerows(above + rows)
    found = read_file(saved.getvalue().replace("\n", line_end).encode(encoding))
    assert [entry[:3] for entry in found.entries] == ENTRIES


def workbook(*sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def test_a_workbook_reads_like_its_text_and_keeps_its_row_numbers():
    found = read_file(workbook([["March"], [], *TABLE]))
    assert [entry[:3] for entry in found.entries] == ENTRIES
    assert [entry.lines for entry in found.entries] == [(4,), (5,), (6,), (7,)]
    numbers = read_file(
        workbook([["ID", "Número do WhatsApp"], [1042, 5511912345678], [1043.0, 5.521987654321e12]])
    )
    assert [entry[:2] for entry in numbers.entries] == [("5511912345678", "1042"), ("5521987654321", "1043")]


def test_a_work_shift_is_not_a_turn_and_a_repeated_row_keeps_its_lines():
    found = read_text("Turno;Tel. Celular\n1;11 91234-5678\n2;11 91234-5678\n")
    assert found.entries == [("11 91234-5678", "", (), (2, 3))]


def test_no_line_of_a_bare_list_is_dropped():
    assert texts("não informado\nAna 11 91234-5678\nc-1, c-2") == [
        "não informado",
        "Ana 11 91234-5678",
        "c-1",
        "c-2",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "c-1\n+55 11 91234-5678\n",
        "\r\n c-1 \r\n\r\n+55 11 91234-5678\r\nc-1",
        "```\nc-1\n+55 11 91234-5678\n```",
        "c-1, +55 11 91234-5678",
        ";;\nc-1;;\n+55 11 91234-5678;;\n",
        'id\n="c-1"\n\'+55 11 91234-5678\n',
        "Id;Telefone;ID da conversa\n1;;c-1\n2;+55 11 91234-5678;\n",
    ],
)
def test_pasted_lists(text):
    assert texts(text) == ["c-1", "+55 11 91234-5678"]


@pytest.mark.parametrize(
    "text",
    [
        "Complaints\nTelefone\n11 91234-5678\nE-mail\na@example.com",
        "11 91234-5678\nE-mail\na@example.com",
        "Nome;Telefone do cliente (com DDD);E-mail\nAna;11 91234-5678;\nBia;;a@example.com",
    ],
)
def test_a_later_heading_drops_no_row_above_it(text):
    assert texts(text) == ["11 91234-5678", "a@example.com"]


def test_a_channels_name_does_not_make_its_row_the_headings():
    assert texts("Telefone\n11 91234-5678\n11 91234-0000, WhatsApp")[0] == "11 91234-5678"
    for table in ("11 91234-5678;WhatsApp\na@example.com;Email", "Nº;Canal;Ref\n1;WhatsApp;c-1\n2;Email;c-2"):
        with pytest.raises(Invalid, match="Line 1 has several columns"):
            read_text(table)


@pytest.mark.parametrize("number", ["5,51191E+12", "5511912345678,00"])
def test_a_decimal_comma_does_not_split_a_number(number):
    assert texts(f"c-1\n{number}") == ["c-1", number]
    assert texts(number) == [number]


def test_an_unusual_heading_can_be_named():
    table = "Nº,External ref\n1,c-1\n2,c-2\n"
    with pytest.raises(Invalid, match="Line 1 has several columns"):
        read_text(table)
    assert texts(table, "external REF") == ["c-1", "c-2"]
    with pytest.raises(Invalid, match="no column has this heading"):
        read_text(table, "other")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"conversation_id\n\n", "no ids"),
        (workbook([["id"], ["a"]], [["id"], ["b"]]), "Several sheets"),
        (workbook([["id"], ["a"]])[:-40], "cannot be read"),
        (b"id;phone;note\n" + b";;x\n" * 2001, "over 2000 rows"),
        (b"id\na\0b", "not text"),
        (b'id\na\n"b\nc\n', "Line 3 has a quotation mark"),
        (b"id\n" + b"x" * 513, "Line 2 has an id over 512"),
        ("\n".join(map(str, range(501))).encode(), "501 ids"),
        (b"x" * 2_000_001, "over 2 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_list_that_cannot_be_read_says_why(data, cause):
    with pytest.raises(Invalid, match=cause):
        read_file(data)


@given(st.text(alphabet="id,;\t\"\r\n ='a@1"))
def test_any_text_is_read_or_refused(text):
    try:
        assert any(entry.text for entry in read_text(text).entries)
    except Invalid as invalid:
        assert invalid.detail
