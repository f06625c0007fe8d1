"""What a query finds in a text. The index must have the terms of whatever is found."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apps.core.errors import Invalid
from apps.search.folding import fold
from apps.search.matching import Found, Passage, find_in
from apps.search.query import parse
from tests.support.search import is_indexed_under


def marked(query, value):
    """What is highlighted, or None if the value does not match."""
    parts = parse(query)
    found = find_in(parts, [Passage("result", "", value)], Found())
    if len(found.parts) < len(parts):
        return None
    assert is_indexed_under(
        msgspec.json.encode({"b:1": value}), [[term for part in parts for term in part.terms]]
    )
    return [one.text[start:end] for one in found.excerpts for start, end in one.matches]


@pytest.mark.parametrize(
    ("query", "value", "expected"),
    [
        ("devolucao", "Quero a DEVOLUÇÃO já", ["DEVOLUÇÃO"]),
        ("DEVOLUÇÃO", "quero a devolucao", ["devolucao"]),
        ("cafe", "um cafe\u0301 — “forte” 😀", ["cafe\u0301"]),
        ("strasse lodz", "Łódź, Hauptstraße / Straße", ["Łódź", "Straße"]),
        ("возврат", "Нужен ВОЗВРАТ денег", ["ВОЗВРАТ"]),
        ("退款", "我要退款谢谢", ["退款"]),
        ("환불", "환불을 원해요", ["환불"]),
        ("1042", "１０４２", ["１０４２"]),
        ("refund", "refunds, prefund", None),
        ("refund late", "a refund", None),
        ('"never arrived"', "It never\n arrived.", ["never  arrived"]),
        ("“never arrived”", "It never arrived.", ["never arrived"]),
        ('"never arrived', "It never arrived.", ["never arrived"]),
        ('"never arrived"', "arrived never", None),
        ("1042", {"order": "PED-1042", "ref": "ped1042", "n": 1042}, ["1042"] * 3),
        ("#1042", "order 1042.", ["1042"]),
        ("PED-1042", "ped1042", ["ped1042"]),
        ("1042", "10425 and 21042", None),
        ("ok", "It is OK", ["OK"]),
        ("Ana.Souza@Example.com", "<ana.souza@example.com>", ["ana.souza@example.com"]),
        ("ana@example.com", "mariana@example.com", None),
        ("ana@example.com", "/u?mail=ana%40example.com", ["ana@example.com"]),
        ("11912345678", "ligue (11) 91234-5678", ["11) 91234-5678"]),
        ("+55 11 91234-5678", {"to": 11912345678}, ["11912345678"]),
        ("(11) 91234-5678", "5511912345678@s.whatsapp.net", ["11912345678"]),
        ("5511912345678", "ligue (11) 91234-5678", ["11) 91234-5678"]),
        ("5511912345678", "9911912345678", None),
        ("011 91234-5678", "+5511912345678", ["11912345678"]),
        ("+47 41 23 45 67", "ring 41234567", ["41234567"]),
        ("ligue (11) 91234-5678 1042", "1042: ligue 11912345678", ["1042", "ligue", "11912345678"]),
        ("+55 11 91234 5678 1042 ligue", "1042: ligue 11912345678", ["1042", "ligue", "11912345678"]),
        ("pedido (2) 1042", "1042 é o pedido 2", ["1042", "pedido", "2"]),
        ("52998224725", "CPF 529.982.247-25", ["529.982.247-25"]),
        ("12345678", "912345678 123456789", None),
        ("1042 2087", "2087 and 1042", ["2087", "1042"]),
        ("entrega", "Olá,\nentrega\tamanhã", ["entrega"]),
        ("devolucao", json.dumps({"motivo": "devolução"}), ["devolução"]),
        ("nota", r"C:\nota", ["nota"]),
        ("a.*b", "a b", ["a b"]),
        ("agulha", "palha " * 9000 + "agulha" + " palha" * 9000, ["agulha"]),
    ],
    ids=lambda cell: str(cell)[:20],
)
def test_query_finds(query, value, expected):
    assert marked(query, value) == expected


@pytest.mark.parametrize(
    "query",
    ["", "  ", '""', "?!", "😀", "\ud800", "a" * 2001, " ".join(f"w{n}" for n in range(101))],
    ids=len,
)
def test_query_with_nothing_to_find_or_too_much_is_refused(query):
    with pytest.raises(Invalid):
        parse(query)


@given(st.text(), st.text(min_size=1), st.text())
def test_any_text_is_found_by_itself(before, text, after):
    phrase = "".join(one for one in text if one not in '"“”„«»＂')
    try:
        parse(f'"{phrase}"')
    except Invalid:
        return
    assert marked(f'"{phrase}"', f"{before} , {phrase} , {after}")


@given(st.text("aZçÃßÆ×ÿ—’ªя中\u0301\xad😀 1"), st.text())
def test_folding_a_text_folds_each_of_its_characters(usual, anything):
    for text in usual, usual + anything:
        assert fold(text.encode()) == b"".join(fold(one.encode()) for one in text)
