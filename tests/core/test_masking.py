import base64
import json
from random import Random
from unittest.mock import patch
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from apps.access.services import tokens
from apps.core.crypto.tokens import random_token
from apps.core.masking import cards, mask_text, mask_value, names, prescan
from apps.core.masking.folding import fold
from apps.core.masking.text import _passwords
from apps.spaces.services import keys
from apps.webhooks.signatures import new_secret
from tests.support import masking_corpus as corpus

CARD = "[withheld:card ****1111]"


def in_digits(zero, text):
    return text.translate({ord("0") + digit: ord(zero) + digit for digit in range(10)})


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("use 4111 1111 1111 1111.", f"use {CARD}."),
        ("pedido 4111-1111-1111-1111", f"pedido {CARD}"),
        ("meu CARTÃO é 4111111111111111", f"meu CARTÃO é {CARD}"),
        ("4111111111111111 is my visa", f"{CARD} is my visa"),
        ("amex 3782 822463 10005", "amex [withheld:card ****0005]"),
        ("4111 1111 1111 1111 12 28", f"{CARD} 12 28"),
        ("a\0b 4111 11\x1b[0m11 1111 1111\0", f"a\0b {CARD}\0"),
        ("4111 1111 1111 1111 cvv 123", f"{CARD} cvv [withheld:cvv]"),
        ("código de segurança: 1234, obrigado", "código de segurança: [withheld:cvv], obrigado"),
        ("123 is the CVC", "[withheld:cvv] is the CVC"),
        ("minha senha é abc123.", "minha senha é [withheld:password]."),
        ("minha senha do app e abc123", "minha senha do app e [withheld:password]"),
        ('my password is "two words"', 'my password is "[withheld:password]"'),
        ("clave=s3creta", "clave=[withheld:password]"),
        ("postgres://app:p@ss@db/x", "postgres://[withheld:secret]@db/x"),
        (
            "{'api_key': 'k-1', 'cardNumber': '4111111111111111', 'password': None}",
            f"{{'api_key': '[withheld:secret]', 'cardNumber': '{CARD}', 'password': None}}",
        ),
        ('Got {"security_code":"123","n":1}', 'Got {"security_code":"[withheld:cvv]","n":1}'),
        ('Got {"password":1234,"user":"ana"}', 'Got {"password":[withheld:password],"user":"ana"}'),
        (r"400: {\"password\": \"x1\"}", r"400: {\"password\": \"[withheld:password]\"}"),
        ('{"client_secret": "cut sho', '{"client_secret": "[withheld:secret]'),
        ("GET /x?api_key=k-1&page=2", "GET /x?api_key=[withheld:secret]&page=2"),
        ("X-Api-Key: k-1\nHost: a", "X-Api-Key: [withheld:secret]\nHost: a"),
        ("newPassword=hunter2", "newPassword=[withheld:password]"),
        ("**Senha:** abc123", "**Senha:** [withheld:password]"),
        ("**Password**: abc123", "**Password**: [withheld:password]"),
        ("— 4111\u202f1111\u202f1111\u202f1111", f"— {CARD}"),
        ("4111\u20111111\u20111111\u20111111", CARD),
        ("card 4111\u200b111111111111", f"card {CARD}"),
        ("cvv123", "cvv[withheld:cvv]"),
        ("CVV2:123 ok", "CVV2:[withheld:cvv] ok"),
        ("cvc2345", "cvc[withheld:cvv]"),
        ("cvv21234", "cvv2[withheld:cvv]"),
        ("cartão4111111111111111", f"cartão{CARD}"),
        ("4111111111111111cvv123", f"{CARD}cvv[withheld:cvv]"),
        ("visa 4111 - 1111 - 1111 - 1111", f"visa {CARD}"),
        (in_digits("\uff10", "4111\u30001111\u30001111\u30001111です"), f"{CARD}です"),
        (in_digits("\u0660", "card 4111111111111111"), f"card {CARD}"),
        (in_digits("\U0001d7ce", "😀 4111-1111-1111-1111"), f"😀 {CARD}"),
        (in_digits("\uff10", "\uff23\uff36\uff36\uff1a123"), "\uff23\uff36\uff36\uff1a[withheld:cvv]"),
        ("\u202a4111\u200e 1111 11\xad11 1111\u202c", f"\u202a{CARD}\u202c"),
        ("my pin 4821, thanks", "my pin [withheld:password], thanks"),
        ("login ana senha abc123", "login ana senha [withheld:password]"),
        ("number\u202a4111 1111 1111 1111\u202cthanks", f"number\u202a{CARD}\u202cthanks"),
        ("pin 4821", "pin [withheld:password]"),
        ("use PIN 4821 there", "use PIN [withheld:password] there"),
        ("4111 1111 1111 1111 pin 4821", f"{CARD} pin [withheld:password]"),
        ("conta 77, senha 4821", "conta 77, senha [withheld:password]"),
        ("wifi da sala, senha girassol22", "wifi da sala, senha [withheld:password]"),
        ("I sent bearer 9f8e7d6c5b4a39281706 twice", "I sent bearer [withheld:secret] twice"),
        ("PGPASSWORD=hunter2 psql", "PGPASSWORD=[withheld:password] psql"),
        ("password1=hunter2&user=ana", "password1=[withheld:password]&user=ana"),
        ("Authorization: Bearer eyJhbGc.e30.x-1", "Authorization: Bearer [withheld:secret]"),
        ("Authorization: Basic YW5hOng=", "Authorization: Basic [withheld:secret]"),
        ("/x?access_token=t-1&page=2", "/x?access_token=[withheld:secret]&page=2"),
        ('<input name="password" value="x1">', '<input name="password" value="[withheld:password]">'),
        ("<a:Password>x 1</a:Password>", "<a:Password>[withheld:password]</a:Password>"),
        ("<cardNumber>4111111111111111</cardNumber>", f"<cardNumber>{CARD}</cardNumber>"),
        (r"'hi\n4111 1111 1111 1111'", rf"'hi\n{CARD}'"),
    ],
)
def test_text_is_masked_once(text, masked):
    assert mask_text(text, {}) == masked
    assert mask_text(masked, {}) == masked


@pytest.mark.parametrize(
    "text",
    [
        "card ok, order 4111111111111111",
        "4111111111111111",
        "card 4111 1111 1111 1112",
        "card x4111111111111111",
        "cvv for order 1234",
        "cvv costs $123",
        "my password is wrong",
        "a senha está errada e expirou",
        "senha e login",
        "la clave es esperar",
        "shipping: express",
        "Enamel pin 2024 to Bengaluru, PIN 560001",
        "part cvc123456 or CVC1234X, 200 left",
        "4111  1111  1111  1111",
        "a password 12 characters long, a pin 10mm wide, senha 12/03/2024",
        "bearer bonds, basic coverage, Bearer authentication, Bearer <token>",
        "next_page_token=abc123&access_token_expires_in=3600",
        "<pin_count>8</pin_count><password>\n</password>",
        "[{'name': 'password'}, {'id': 7, 'value': 'blue'}]",
        "Sua senha 0427 foi chamada no guichê 3.",
        "Chamando senha PRE012",
        "Lapel pin 1299, free shipping",
        "DDR4 288 pin 3200 MHz",
        "Drop a pin 1600 Amphitheatre Parkway",
        "Te mandé el pin 1500 metros antes",
        "Ring bearer 3-piece suit, timber bearer 100x50mm",
        "Pay the bearer USD1000. Use Bearer OAuth2 tokens",
        "The bearer identification/authorization letter",
        "our secret: fresh basil",
        'Got {"password":"","has_pin":true,"user":"ana"}',
        "A senha é obrigatória",
        "Your password is being reset",
        "informe a senha e 2 documentos",
        "http://shop.example.com:8080?email=ana@example.com",
        "call +55 11 91234-5678 or ana@example.com, https://example.com:8080/a@b",
        "[retido:senha] e [retido:cartão ****1234]",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert mask_text(text, {}) == text


def test_field_names_mask_whole_values_and_keys_never_change():
    counts = {}
    value = {
        "cardNumber": 4111111111111111,
        "card": "gold",
        "APIKey": "k",
        "pin": [1234],
        "security_code": "123",
    }
    assert mask_value(value, counts) == {
        "cardNumber": CARD,
        "card": "gold",
        "APIKey": "[withheld:secret]",
        "pin": ["[withheld:password]"],
        "security_code": "[withheld:cvv]",
    }
    assert counts == {"card": 1, "secret": 1, "password": 1, "cvv": 1}


def test_json_inside_a_string_is_masked_by_its_field_names():
    masked = mask_value({"body": json.dumps({"cc": "4111111111111111", "api_key": "k-1", "n": 1})}, {})
    assert json.loads(masked["body"]) == {"cc": CARD, "api_key": "[withheld:secret]", "n": 1}


@pytest.mark.parametrize(
    "inner",
    [
        {"has_password": True, "user": "ana"},
        {"password": {"min": 8}, "user": "ana"},
        {"cvv_check": "pass", "exp_year": 2027},
        {"error": "password is wrong", "label": "Senha:", "attempts": 2},
    ],
)
@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_harmless_json_inside_a_string_is_left_whole(inner, separators):
    text = json.dumps(inner, separators=separators)
    assert mask_value(text, {}) == text


@pytest.mark.parametrize(
    "template",
    [
        '{"card": {"number": "%s", "exp_year": 2030}}',
        '{"numero": "%s", "cvv": null}',
        '{"number": "%s", "exp_month": 12}',
        '{"cards": ["%s"]}',
        '{"card": "%s 12/30"}',
    ],
)
def test_card_is_found_where_payment_tools_put_it(template):
    sent, stored = template % "4111111111111111", template % CARD
    assert mask_value(json.loads(sent), {}) == json.loads(stored)
    assert mask_value(sent, {}) == stored


@pytest.mark.parametrize(
    ("template", "secret", "marker"),
    [
        ('{"name": "password", "value": "%s"}', "hunter2", "[withheld:password]"),
        ('{"name": "password", "value": "%s"}', "password", "[withheld:password]"),
        ('{"type": "password", "temporary": false, "value": "%s"}', "x1", "[withheld:password]"),
        ('{"label": "Senha do cartão", "valor": "%s"}', "1234", "[withheld:password]"),
        ('{"op": "replace", "path": "/user/password", "value": "%s"}', "x1", "[withheld:password]"),
        ('[{"key": "X-Api-Key", "value": "%s"}, {"key": "Host", "value": "a"}]', "k-1", "[withheld:secret]"),
        ('{"Name": "STRIPE_CLIENT_SECRET", "Value": "%s"}', "k-1", "[withheld:secret]"),
        ('{"name": "Authorization", "value": "Bearer %s"}', "sk-12345", "[withheld:secret]"),
        ('{"name": "PIN", "value": "%s"}', "0427", "[withheld:password]"),
        ('{"field": "Security code", "value": "%s"}', "123", "[withheld:cvv]"),
        ('{"name": "cc-number", "value": "%s"}', "4111111111111111", CARD),
    ],
)
def test_field_listed_as_a_pair_is_masked_by_its_label(template, secret, marker):
    sent, stored = template % secret, template % marker
    assert mask_value(json.loads(sent), {}) == json.loads(stored)
    assert mask_value(sent, {}) == stored
    assert mask_value(f"Sent {json.loads(sent)}", {}) == f"Sent {json.loads(stored)}"


@pytest.mark.parametrize(
    "template",
    [
        '{"value": "%s", "name": "password"}',
        '{"password": {"value": "%s", "kind": "text"}}',
        '{"key": "db.password", "value": {"stringValue": "%s"}}',
        '[["user", "ana"], ["password", "%s"]]',
    ],
)
def test_password_is_found_in_other_listings(template):
    assert mask_value(json.loads(template % "x1"), {}) == json.loads(template % "[withheld:password]")


@pytest.mark.parametrize(
    "value",
    [
        {"name": "Enamel pin", "value": "12.90"},
        {"id": "lapel-pin", "value": 1290},
        {"name": "The Secret Garden", "value": "book"},
        {"name": "Password resets", "value": 4200},
        {"name": "Password", "value": 42},
        {"name": "password_min_length", "value": "8"},
        {"label": "Password", "value": "password"},
        {"field": "password", "value": "required"},
        {"name": "card", "value": "gold"},
        {"pin_diameter": {"value": "3 mm"}},
        {"name": "Pin", "value": "3-pin UK"},
        {"type": "pin", "value": "-23.55,-46.63"},
        {"type": "pin", "values": ["Depot", "Gate 2"]},
        {"pin": {"value": "Store 12"}},
        {"synonyms": [["pin", "badge"]]},
        {"id": "forgot_password", "value": "Forgot your password?"},
        {"label": "Nova senha", "value": "nova_senha"},
        {"resetpassword": "/reset", "has_access_token": "2 of them"},
        {"name": "[withheld:password]", "value": "blue"},
        {"required": ["password", "email"]},
    ],
)
def test_label_that_only_mentions_a_keyword_masks_nothing(value):
    assert mask_value(value, {}) == value
    assert mask_value(f"Got {value}", {}) == f"Got {value}"


def test_label_in_a_pair_does_not_hide_the_name_of_its_list():
    assert mask_value({"pin": [["card", "4821"]]}, {})["pin"][0][1] == "[withheld:password]"
    assert mask_value({"card": [["cvv", "123"]]}, {}) == {"card": [["cvv", "[withheld:cvv]"]]}


def test_number_of_something_else_is_left_alone():
    value = {"order": {"number": "4111111111111111", "card": "gold"}}
    assert mask_value(value, {}) == value


def test_string_nested_too_deeply_to_parse_is_masked_as_text():
    assert "k-1" not in mask_value("[" * 900 + '{"api_key": "k-1"}' + "]" * 900, {})


fragments = st.sampled_from(
    [
        *[
            "card",
            "cartão",
            "order",
            "cvv",
            "CVC2",
            "pin",
            "PIN",
            "Pin",
            "sénha",
            "sénha",
            "pass\x00word",
            "password",
            "pwd",
            "is",
            "é",
            "clave",
            "api",
            "key",
            "Key",
            "secret",
            *[
                "cc",
                "c",
                "C",
                "pan",
                "elo",
                "Token",
                "access",
                "Bearer ",
                "basic ",
                "YW5hOng=",
                "name",
                "value",
            ],
        ],
        *[
            "4111111111111111",
            "4111 1111 1111 1111",
            "4111\xa01111\xa01111\xa01111",
            "4111",
            "123",
            "0",
            "x",
            "Code",
        ],
        *[
            " ",
            " ",
            ":",
            "=",
            "\n",
            '"',
            "_",
            "-",
            ".",
            "\x1b[0m",
            "\x7f",
            "\u200b",
            "\u202f",
            "\b",
            "你",
            "\uff11",
            "a://u:p@h",
            "security",
            *[
                "cobrar ",
                " 12/29",
                "Cookie",
                "authorization",
                "a=b",
                "sig=",
                "ghp_",
                "aB3" * 12,
                "chave de api ",
            ],
            "\\",
        ],
    ]
)
texts = st.lists(fragments, max_size=7).map("".join)
values = st.recursive(
    texts | st.sampled_from([123, 4111111111111111, -4111111111111111, 1.5, None, True]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(texts, inner, max_size=2)
        | st.fixed_dictionaries({"name": texts, "value": inner})
        | inner.map(json.dumps)
    ),
    max_leaves=4,
)


@settings(max_examples=2000)
@given(values)
def test_prescan_skips_only_what_the_full_rules_leave_alone(value):
    with patch.object(prescan, "is_suspect", return_value=True):
        by_full_rules = mask_value(value, {})
    assert mask_value(value, {}) == by_full_rules


@settings(max_examples=1000)
@given(texts)
def test_masking_twice_changes_nothing(text):
    once = mask_text(text, {})
    assert mask_text(once, {}) == once


def test_one_long_token_is_read_once_however_many_keywords_it_holds():
    text = "pin:" * 1000 + "x"
    assert len(list(_passwords(text, fold(text)))) < 5
    assert mask_text("pin:a1b2c3,password: hunter2", {}) == "pin:[withheld:password]: [withheld:password]"


def test_long_name_is_read_once_however_many_values_it_has():
    name = "a" * 1000 + " pin"
    with patch.object(names, "_kinds", wraps=names._kinds) as read:
        assert mask_value({name: [1] * 50}, {}) == {name: ["[withheld:password]"] * 50}
    assert read.call_count == 1


def test_run_of_cards_is_checked_once_for_each_card():
    with patch.object(cards, "is_card_number", wraps=cards.is_card_number) as checked:
        assert mask_text("4242 " * 400, {}) == "[withheld:card ****4242] " * 100
    assert checked.call_count < 110


@pytest.mark.parametrize(
    "samples", [corpus.keys_in_places, corpus.secrets_in_context, corpus.cards_in_sentences]
)
def test_secrets_are_withheld_wherever_they_stand(samples):
    for text, secret in samples(Random(1)):
        masked = mask_value({"result": text}, {})["result"]
        assert corpus.is_withheld(secret, masked), text
        assert mask_value(masked, {}) == masked
        assert corpus.is_withheld(secret, mask_value(json.dumps({"result": text}), {})), text


@pytest.mark.parametrize(
    ("template", "masked"),
    [
        ("Incorrect key: sk-proj-<u156>. Try again", "Incorrect key: [withheld:secret]. Try again"),
        ("/v1/models?key=AIza<u35>&alt=sse", "/v1/models?key=[withheld:secret]&alt=sse"),
        ("/a.pdf?X-Amz-Signature=<h64>&v=2", "/a.pdf?X-Amz-Signature=[withheld:secret]&v=2"),
        ("Cookie: a=1; sid=<b20>\nHost: x", "Cookie: [withheld:secret]\nHost: x"),
        ("Authorization: Token <h40>\nHost: x", "Authorization: Token [withheld:secret]\nHost: x"),
        ("sk-<b61>\nsk-<b61>\nsk-<b61>\nsk-<b61>", "\n".join(["[withheld:secret]"] * 4)),
        ("https://example.com/v1/keys/sk-proj-<u200>", "https://example.com/v1/keys/[withheld:secret]"),
        ("sk-proj-" + "a" * 48, "[withheld:secret]"),
        ("got eyJhbGciOiJIUzI1NiJ9.e30.<u43>.", "got [withheld:secret]."),
        ("password=<b300>", "password=[withheld:password]"),
    ],
)
def test_only_the_secret_is_withheld(template, masked):
    assert mask_text(corpus.fill(template, Random(1)), {}) == masked


@pytest.mark.parametrize(
    "value",
    [
        {"user": "ana", "pwd": "Tr0ub4dor"},
        {"dbPwd": "Tr0ub4dor"},
        [{"name": "pwd", "value": "Tr0ub4dor"}],
        '{"user": "ana", "pwd": "Tr0ub4dor"}',
        "https://example.com/login?user=ana&pwd=Tr0ub4dor",
        "MYSQL_PWD=Tr0ub4dor mysql shop",
        "docker login -u ana --password Tr0ub4dor example.com",
        "cli --password  Tr0ub4dor",
        {"argv": ["cli", "login", "--password", "Tr0ub4dor", "shop"]},
        "mysql -u root -pTr0ub4dor shop",
        'mongosh --password "my Tr0ub4dor" shop',
    ],
)
def test_password_is_withheld_under_its_short_name_and_after_its_option(value):
    masked = mask_value(value, {})
    assert "Tr0ub4dor" not in json.dumps(masked)
    assert mask_value(masked, {}) == masked


@pytest.mark.parametrize(
    "value",
    [
        {"PWD": "/srv/shop"},
        {"pwd": "C:\\shop"},
        {"pwd": "yes", "pwd_discount": "20%"},
        "run pwd and then ls",
        "mysql --password --host db",
        "mysql -u root -p shop",
        "docker run --name mysql -p3306:3306 mysql:8",
        ["mysql", "--password", "--host", "db"],
        "docker login --password $REGISTRY_PASSWORD",
    ],
)
def test_directory_and_bare_option_are_not_passwords(value):
    assert mask_value(value, {}) == value


def test_keys_that_the_console_issues_are_withheld():
    assert mask_text(f"signed with {new_secret()}", {}) == "signed with [withheld:secret]"
    for prefix in keys.PREFIX, tokens.PREFIX:
        assert mask_text(prefix + random_token(), {}) == "[withheld:secret]"


def test_ordinary_ids_are_left_alone():
    chance = Random(1)
    for _ in range(30):
        for text in corpus.ordinary_texts(chance):
            assert mask_value(text, {}) == text


@pytest.mark.parametrize("encoding", corpus.ENCODINGS)
def test_encoded_file_stays_whole_whatever_it_spells(encoding):
    chance = Random(encoding)
    lookalikes = "+cVN136+", "/cvv/123/", "+card+4111111111111111+", "+AKIA<t16>+", "/AIza<b35>/", "/sk+<b40>"
    for lookalike in lookalikes:
        for before, after in (300, 300), (304, 0), (303, 2), (chance.randrange(200, 400), 70):
            text = corpus.fill(f"<s{before}>{lookalike}<s{after}>", chance)
            file = corpus.ENCODINGS[encoding](base64.b64decode(text + "A" * (-len(text) % 4)))
            sent = f"password: hunter2\n{file}\npassword: hunter2, ghp_{'aB3' * 12}"
            stored = (
                f"password: [withheld:password]\n{file}\npassword: [withheld:password], [withheld:secret]"
            )
            assert mask_value({"file": file, "mail": sent}, {}) == {"file": file, "mail": stored}


@pytest.mark.parametrize("template", ["<s76>\n<s76>\nab+pin==\n--boundary", "<u50>-<b250>-<u50>-rk_<b60>"])
def test_files_with_awkward_endings_stay_whole(template):
    text = corpus.fill(template, Random(1))
    assert mask_text(text, {}) == text


def test_file_that_was_posted_in_a_form_stays_whole():
    file = base64.b64encode(bytes(range(256))).decode()
    body = "file=" + quote(f"{file[:200]}/cvv123+AKIAQWERTYUIOPASDFGH/aaa{file[200:]}", safe="")
    assert mask_value(body, {}) == body
    assert "hunter22" not in mask_value(f"{body}&password=hunter22", {})
