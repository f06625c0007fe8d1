"""An erasure looks only at the rows that the search index names. Those must be all that reading every row finds."""

import base64
import quopri
import random
from functools import reduce

import msgspec
import pytest

from apps.conversations.handles import Handle
from apps.privacy.erasure.index_terms import index_terms
from apps.privacy.erasure.spellings import spelling_of
from apps.search.indexing import update_all
from apps.search.tables import Table
from tests.privacy import test_spellings
from tests.support.encodings import ESCAPES, WRAPPERS
from tests.support.privacy import CUSTOMER, EMAIL, SOMEONE_ELSE
from tests.support.records import PHONE, message, turn
from tests.support.search import is_indexed_under

WRITTEN = {
    Handle("phone_e164", "+5511912345678"): ["+55 (11) 91234-5678", "5511912345678", "0 21 11 9 1234 5678"],
    Handle("phone_e164", "+5491123456789"): ["011 15-2345-6789", "+54 11 2345 6789"],
    Handle("phone_e164", "+4741234567"): ["+47 41 23 45 67"],
    Handle("email", "ana.souza@example.com"): ["Ana.Souza@Example.com"],
    Handle("email", "tiago+nf@bol.com"): ["tiago+nf@bol.com", "TIAGO NF@BOL.COM"],
    Handle("app_user_id", "usr_81"): ["usr_81"],
    Handle("app_user_id", "4815162342"): ["4815162342"],
    Handle("system_id", "550e8400-e29b-41d4-a716-446655440000"): ["550e8400-e29b-41d4-a716-446655440000"],
    Handle("gov_id_hmac", "529.982.247-25"): ["529.982.247-25", "52998224725"],
    Handle("phone_e164", "+3545551234"): ["+354 555 1234", "00354 (0) 5551234"],
    Handle("email", "joão.silva@example.com"): ["joão.silva@example.com", "JOÃO.Silva@example.com"],
    Handle("app_user_id", "maria.souza-conceição"): ["maria.souza-conceição"],
    Handle("org_registry_hmac", "NL123456789B01"): ["NL123456789B01", "nl 1234.56.789.b01"],
}
NEIGHBOURS = [
    *(
        "",
        " ",
        "\n",
        "\r\n",
        "\n\n",
        "\t",
        "\\",
        "\\n",
        "/",
        "_",
        "-",
        ".",
        '"',
        "'",
        "=",
        "%",
        "&",
        "?=",
        "+",
    ),
    *(
        "word",
        "Olá",
        "7",
        "0",
        "ª",
        "я",
        "中",
        "e\u0301",
        "\u200b",
        "\xad",
        "\xa0",
        "—",
        "\x1b[0m",
        "ệ",
        "😀",
    ),
]
INSIDE = [" ", "-", "\n", "\r\n", "_", "\u200b", "\xad", "\xa0", "\u2011", "=\n", "\x1b[1m", "\\"]
ENCODERS = [
    *(one.encode for one in ESCAPES + WRAPPERS + WRAPPERS),
    lambda text: quopri.encodestring(text.encode()).decode(),
    lambda text: "=?utf-8?q?" + "".join(f"={byte:02X}" for byte in text.encode()) + "?=",
    lambda text: "".join(chr(ord(one) + 0xFEE0) if "!" <= one <= "~" else one for one in text),
]


def mention(chance, written):
    def among_neighbours(text):
        before, after = ("".join(chance.choices(NEIGHBOURS, k=chance.randrange(3))) for _side in range(2))
        return chance.choice(["", "." * chance.randrange(60)]) + before + text + after

    for _change in range(chance.choice([0, 0, 1, 2])):
        place = chance.randrange(len(written))
        written = written[:place] + chance.choice(INSIDE) + written[place:]
    encoders = chance.choices(ENCODERS, k=chance.randrange(4))
    text = reduce(lambda text, encode: among_neighbours(encode(text)), encoders, among_neighbours(written))
    return chance.choice([text, {text: 1}, ["a\\", text, "?="]])


def missed(spelling, value):
    """Whether reading the row would erase something that the index does not lead to, or None if it would not."""
    if spelling.erase(value) == value:
        return None
    return not is_indexed_under(msgspec.json.encode({"b:1": value}), index_terms(spelling))


@pytest.mark.parametrize("handle", WRITTEN, ids=lambda handle: handle.value)
def test_index_finds_all_that_reading_every_row_finds(handle, examples=250):
    chance, spelling = random.Random(handle.value), spelling_of(handle)
    assert all(index_terms(spelling)), "the index does not narrow this handle"
    values = [mention(chance, chance.choice(WRITTEN[handle])) for _example in range(examples)]
    outcomes = [(value, missed(spelling, value)) for value in values]
    assert [value for value, outcome in outcomes if outcome] == []
    assert sum(outcome is False for _value, outcome in outcomes) > examples / 10


def test_index_finds_every_known_spelling():
    [cases] = test_spellings.test_spellings.pytestmark
    assert [value for handle, value, _clean in cases.args[1] if missed(spelling_of(handle), value)] == []


def test_index_finds_base64_that_follows_a_line_which_decodes_to_letters():
    lines = b"\n".join(map(base64.b64encode, (b"letter", b"ana.souza@example.com"))).decode()
    assert missed(spelling_of(Handle("email", "ana.souza@example.com")), lines) is False


@pytest.mark.parametrize(
    "handle",
    [
        Handle("app_user_id", "conceição"),
        Handle("anon_id", "a1b2c3d4"),
        Handle("org_registry_hmac", "12ABC34501DE35"),
    ],
)
def test_every_row_is_read_for_a_handle_that_the_index_cannot_narrow(handle):
    assert [] in index_terms(spelling_of(handle))


@pytest.mark.parametrize("handle", [CUSTOMER, EMAIL], ids=["phone", "mail"])
def test_erasure_reads_only_the_rows_that_may_have_the_handle(world, officer, monkeypatch, handle):
    quoting = [turn(conversation_id="other", result=f"Ask {handle['value']}") for _turn in range(2)]
    said = {"conversation_id": "other", "handles": [SOMEONE_ELSE]}
    world.agent.send(quoting[0], *(turn(conversation_id="other", result=PHONE[:-1]) for _turn in range(20)))
    world.agent.send_events(message(handle["value"], **said), message(**said))
    update_all(least=1)
    world.agent.send(quoting[1])
    world.agent.send_events(message(handle["value"], **said))

    read, real = [], Table.read
    monkeypatch.setattr(Table, "read", lambda *args: read.extend(rows := list(real(*args))) or rows)
    monkeypatch.setattr("apps.privacy.erasure.job.forget_changed", lambda space: None)
    assert officer.forget(handle=handle)["erased"]["mentions"] == len(read) == 4
