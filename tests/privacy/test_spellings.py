"""Finding a handle in text: in the encodings that tools produce, and not in text that only resembles it."""

import base64
import json
import quopri
import random
from functools import reduce
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.conversations.handles import Handle
from apps.privacy.erasure.spellings import spelling_of
from tests.support.encodings import ESCAPES, WRAPPERS

PHONE, MAIL = Handle("phone_e164", "+5511912345678"), Handle("email", "ana.souza@example.com")
USER, CPF = Handle("app_user_id", "usr_81"), Handle("gov_id_hmac", "529.982.247-25")
SAME = object()


@pytest.mark.parametrize(
    ("handle", "value", "clean"),
    [
        (PHONE, "Call +55 11 91234-5678 or (11) 91234-5678.", "Call [erased] or [erased]."),
        (PHONE, "(11912345678), 0 21 11 9 1234 5678, 005511912345678", "([erased]), [erased], [erased]"),
        (PHONE, "\u202a+55\u00a011\u00a091234\u20115678\u202c", "\u202a[erased]\u202c"),
        (PHONE, {"to": 5511912345678, "cell": 5511912345678.0}, {"to": "[erased]", "cell": "[erased]"}),
        (PHONE, '{"to": 5511912345678}', '{"to": "[erased]"}'),
        (PHONE, "5511912345678@s.whatsapp.net, sms5511912345678", "[erased]@s.whatsapp.net, sms[erased]"),
        (PHONE, "?to=%2B55+11+91234-5678&n=%2011912345678", "?to=[erased]&n=%20[erased]"),
        (PHONE, "phone LIKE '%5511912345678%'", "phone LIKE '%[erased]%'"),
        (PHONE, r"\+55 \(11\) 91234\-5678", "[erased]"),
        (PHONE, [95511912345678, "119123456789", 1912345678, "0.11912345678", "11912345678.50"], SAME),
        (PHONE, "+44 11 91234-5678, (21) 91234-5678 and 91234-5678", SAME),
        (PHONE, "550e8400-e29b-41d4-a716-a11912345678 and 9f86d081884c7d659a11912345678fea", SAME),
        (Handle("phone_e164", "+5521998765432"), "552198765432 or (21) 9876-5432", "[erased] or [erased]"),
        (Handle("phone_e164", "+552198765432"), "+55 21 99876-5432", "[erased]"),
        (Handle("phone_e164", "+5491123456789"), "011 15-2345-6789, +54 11 2345 6789", "[erased], [erased]"),
        (Handle("phone_e164", "+442079460958"), "+44 (0)20 7946 0958, 020 7946 0958", "[erased], [erased]"),
        (Handle("phone_e164", "+14155550132"), "1-415-555-0132, (415) 555-0132", "[erased], [erased]"),
        (Handle("phone_e164", "+351912345678"), "ligue 912 345 678", "ligue [erased]"),
        (MAIL, {"Ana.Souza@Example.com": 1, "ana.souza@example.com": 2}, {"[erased]": 1, "[erased]_2": 2}),
        (
            MAIL,
            "?email=ana.souza%40example.com&q=to+ana.souza%40example.com",
            "?email=[erased]&q=to+[erased]",
        ),
        (MAIL, r'{"body": "Hi,\nana.souza@example.com"}', r'{"body": "Hi,\n[erased]"}'),
        (PHONE, "call_55_11_91234_5678.mp3, (11)\r\n91234-5678", "call_[erased].mp3, [erased]"),
        (PHONE, "Ligue para 11\n91234-5678", "Ligue para [erased]"),
        (MAIL, "=?utf-8?q?Ol=C3=A1_ana=2Esouza=40example=2Ecom?=", "=?utf-8?q?Ol=C3=A1_[erased]?="),
        (MAIL, "=?utf-8?q?eu=5Fana=2Esouza=40example=2Ecom?=", SAME),
        (Handle("email", "40anos@example.com"), "?to=40anos%40example.com", "?to=[erased]"),
        (MAIL, "_ana.souza@example.com_ **ana.souza@example.com**", "_[erased]_ **[erased]**"),
        (MAIL, "ana.souza@example.com.Thanks ana.souza@example.com.pdf", "[erased].Thanks [erased].pdf"),
        (
            MAIL,
            "ana.souza@example.com-1042 请联系ana.souza@example.com谢谢",
            "[erased]-1042 请联系[erased]谢谢",
        ),
        (MAIL, "b'ana.souza@example.com' ana.souza@example.com.OK", "b'[erased]' [erased].OK"),
        (MAIL, "\x1b[1;32mana.souza@example.com\x1b[0m", "\x1b[1;32m[erased]\x1b[0m"),
        (MAIL, "d'ana.souza@example.com abu'ana.souza@example.com", SAME),
        (MAIL, "&lt;ana.souza&#64;example&period;com&gt;", "&lt;[erased]&gt;"),
        (MAIL, "mariana.souza@example.com eu.ana.souza@example.com eu_ana.souza@example.com", SAME),
        (MAIL, r"ana.souza@example.com.br ana.souza@example.community eu\.ana\.souza@example\.com", SAME),
        (MAIL, "mariana.souza%40example.com ana.souza%40example.com.br", SAME),
        (
            Handle("email", "ana+shop@example.com"),
            "ana%2Bshop%40example.com ana+shop%40example.com",
            "[erased] [erased]",
        ),
        (
            USER,
            "usr_81, _usr_81_ and /users/usr_81.Thanks",
            "[erased], _[erased]_ and /users/[erased].Thanks",
        ),
        (USER, "usr_812 usr_81_2 old_usr_81 USR_81", SAME),
        (Handle("app_user_id", "Ana.Souza@example.com"), "ANA.SOUZA@EXAMPLE.COM", "[erased]"),
        (CPF, "529.982.247-25, 52998224725 and 152998224725", "[erased], [erased] and 152998224725"),
    ],
)
def test_spellings(handle, value, clean):
    spelling = spelling_of(handle)
    assert spelling.erase(value) == (value if clean is SAME else clean)
    assert clean is SAME or spelling.may_be_in(json.dumps(value, ensure_ascii=False).encode())


@pytest.mark.parametrize(
    "handle",
    [Handle("app_user_id", "104233"), Handle("anon_id", "abc"), Handle("email_domain", "example.com")],
)
def test_handle_that_could_match_by_chance_is_not_sought(handle):
    assert spelling_of(handle) is None


@given(st.text(min_size=10, max_size=30))
def test_any_id_is_found(value):
    assert "[erased]" in spelling_of(Handle("wa_lid", value)).erase(f"id: {value} ")


@settings(max_examples=150, derandomize=True)
@given(
    st.sampled_from(
        [(PHONE, "+55 (11) 91234-5678"), (PHONE, "5511912345678"), (MAIL, "Ana.Souza@example.com")]
    ),
    st.lists(st.sampled_from(ESCAPES), max_size=3),
)
def test_nested_escapes_lose_the_handle_and_nothing_else(mention, escapes):
    handle, written = mention
    text = reduce(lambda text, escape: escape.encode(text), escapes, f'Olá,\n{written}\t"café" & 5%')
    spelling = spelling_of(handle)
    assert spelling.may_be_in(json.dumps(text, ensure_ascii=False).encode())
    plain = reduce(lambda text, escape: escape.decode(text), reversed(escapes), spelling.erase(text))
    assert plain == 'Olá,\n[erased]\t"café" & 5%'


@pytest.mark.parametrize("wrapper", WRAPPERS, ids=lambda wrapper: wrapper.name)
@pytest.mark.parametrize("handle", [PHONE, MAIL], ids=["phone", "mail"])
def test_base64_keeps_its_length_and_its_other_bytes(handle, wrapper):
    spelling = spelling_of(handle)
    for lead in range(40, 60):
        before, after = "." * lead + " ", " wrote ~~~???"
        text = wrapper.encode(before + handle.value + after)
        assert spelling.may_be_in(json.dumps(text).encode())
        assert wrapper.decode(spelling.erase(text)) == before + "x" * len(handle.value) + after


def test_phone_goes_from_a_whatsapp_message_id_and_from_a_link():
    message_id = "wamid." + base64.b64encode(b"\x1c\x18\r5511912345678\x15\x02\x00\x12\x18\x143A0F").decode()
    clean = base64.b64decode(spelling_of(PHONE).erase(message_id).removeprefix("wamid."))
    assert clean == b"\x1c\x18\rxxxxxxxxxxxxx\x15\x02\x00\x12\x18\x143A0F"
    link = "https://shop.example/unsubscribe/" + base64.urlsafe_b64encode(MAIL.value.encode()).decode()
    assert base64.b64decode(unquote(spelling_of(MAIL).erase(link).rpartition("/")[2])) == b"x" * 21


def test_address_goes_from_quoted_printable_mail():
    text = quopri.encodestring(("word " * 13 + MAIL.value + " olá").encode()).decode()
    assert MAIL.value not in text
    assert quopri.decodestring(spelling_of(MAIL).erase(text)).decode() == "word " * 13 + "[erased] olá"


def test_file_without_the_handle_stays_byte_for_byte():
    file = base64.b64encode(random.Random(1).randbytes(200_000)).decode()
    assert spelling_of(PHONE).erase(file) == spelling_of(MAIL).erase(file) == file
