"""A generated, model-labelled corpus of secrets and of things that only resemble them.

Every key is built at run time from a seed, so none stands in the repository. In a template, `<b40>` stands for
40 random characters of the alphabet `b`, and `<uuid>` and `<jwt>` for what they say.
"""

import base64
import json
import re
import string
import textwrap
from uuid import UUID

ALPHABETS = {
    "a": string.ascii_letters,
    "b": string.ascii_letters + string.digits,
    "d": string.digits,
    "h": "0123456789abcdef",
    "l": string.ascii_lowercase + string.digits,
    "s": string.ascii_letters + string.digits + "+/",
    "t": string.ascii_uppercase + "234567",
    "u": string.ascii_letters + string.digits + "-_",
}

# Shapes that the rules list.
KEYS = [
    *["nia_sk_live_br_shop-production_<l16>_<b40>", "nia_pt_<b40>", "whsec_<s43>="],
    *["sk-proj-<u156>", "sk-<b48>", "sk-ant-api03-<u93>AA", "sk-or-v1-<h64>", "sk-<h32>", "sk-lf-<uuid>"],
    *["sk_<h48>", "gsk_<b52>", "xai-<b80>", "pplx-<b48>", "nvapi-<u64>", "lsv2_pt_<h32>_<h10>", "hf_<a34>"],
    *["r8_<b37>", "pcsk_<b6>_<b63>", "ABSK<s128>", "AKIA<t16>", "ASIA<t16>", "AIza<u35>", "ya29.<u160>"],
    *["GOCSPX-<u28>", "1//0<u100>", "<b3>8Q~<u34>", "dop_v1_<h64>", "hvs.<u95>", "sbp_<h40>", "dapi<h32>"],
    *["<b14>.atlasv1.<b67>", "ghp_<b36>", "ghs_<b36>", "github_pat_<b22>_<b59>", "glpat-<u20>", "npm_<b36>"],
    *["pypi-AgE<u150>", "dckr_pat_<u27>", "lin_api_<b40>", "ntn_<d11><b35>", "ATATT3<u170>=<h8>"],
    *["xoxb-<d12>-<d13>-<b24>", "xoxp-<d12>-<d12>-<d12>-<h32>", "xapp-1-<t11>-<d13>-<h64>", "EAAG<b190>"],
    *["<d10>:AA<u33>", "MTE<b23>.G<u5>.<u38>", "SG.<u22>.<u43>", "<h32>-us14", "xkeysib-<h64>-<b16>"],
    *["sk_live_<b24>", "rk_test_<b99>", "shpat_<h32>", "APP_USR-<d16>-<d6>-<h32>-<d9>", "$aact_prod_<b120>"],
    "<jwt>",
]
# Where a key stands. No word here says that it is one.
PLACES = [
    "{}",
    "401 from upstream for {}.",
    "deu erro com {} de novo",
    "Traceback:\n  ValueError('{}')\n",
    r"body=b'line one\n{}\nline three'",
    "https://api.example.com/v1/check?q=a%20b&k={}&page=2",
    "| staging | `{}` |",
    '{{"items": ["{}", 3]}}',
]
# Secrets that are known by what stands around them. The secret is between the guillemets.
IN_CONTEXT = [
    "GET / HTTP/1.1\r\nCookie: theme=dark; sid=«<b26>»\r\nAccept: */*",
    "Set-Cookie: sessionid=«<l32>»; Path=/; HttpOnly",
    '{"headers": {"cookie": "a=1; connect.sid=s%3A«<b24>»"}}',
    "[('Cookie', 'sid=«<b26>»'), ('Host', 'example.com')]",
    '[{"name": "Cookie", "value": "sid=«<b26>»"}]',
    '{"cookies": {"sessionid": "«<l32>»"}}',
    '{"cookies": [{"name": "sid", "value": "«<l32>»", "domain": "example.com"}]}',
    "Authorization: Token «<h40>»",
    '{"Authorization": "Token «<h40>»"}',
    "{'authorization': '«<b32>»'}",
    'Proxy-Authorization: Digest username="ana", response="«<h32>»"',
    '{"loginToken": "«<b10>»"}',
    '{"session_token": "«<b32>»"}',
    '{"token": "«<uuid>»"}',
    "export DEPLOY_TOKEN=«<b32>»",
    "Ocp-Apim-Subscription-Key: «<h32>»",
    "Incorrect API key provided: «<b32>».",
    "deploy --token «<b32>» --yes",
    "here's my key: «<b32>»",
    "meu token é «<h40>»",
    "https://maps.example.com/geocode?address=x&key=«<b32>»",
    "https://b.s3.example.com/a.pdf?X-Amz-Expires=300&X-Amz-Signature=«<h64>»",
    "https://b.s3.example.com/a.pdf?X-Amz-Security-Token=«<b200>»%2B<b40>&X-Amz-Expires=300",
    "https://a.blob.example.com/c/a.pdf?sv=2022-11-02&sp=r&sig=«<b30>»%2B<b12>%3D",
    "https://cdn.example.com/a.mp4?Expires=1767225600&Signature=«<u170>»~__&Key-Pair-Id=K2",
    "https://api.telegram.org/bot<d10>:AA«<u33>»/sendMessage",
    "https://hooks.slack.com/services/T<t8>/B<t10>/«<b24>»",
    "https://discord.com/api/webhooks/<d19>/«<u68>»",
    "mongodb+srv://app:«<b16>»@cluster.example.com/shop",
    "AccountName=shop;AccountKey=«<s86>»==;EndpointSuffix=example.com",
    "Server=db;Uid=app;Pwd=«<b12>»;Encrypt=yes",
    "Server=db;User Id=app;Password=«<b12>»;",
    "app:«<b12>»@tcp(db:3306)/shop",
    "curl -s -u ana:«<b12>» https://example.com",
    "AKIA<t16>,«<s40>»",
    "-----BEGIN " + "PRIVATE KEY-----\n<s64>\n«<s64>»\n<s22>==\n-----END PRIVATE KEY-----\n",
    "-----BEGIN " + r"RSA PRIVATE KEY-----\n<s64>\n«<s64>»\n<s40>... (cut short)",
    "-----BEGIN " + "EC PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n«<s64>»\n-----END EC PRIVATE KEY-----",
]
CARD_SENTENCES = [
    "pode cobrar no {} validade 12/29",
    "{} 08/2030",
    "segue: {}, val. 03/28",
    "{}\nexp 11/27\nAna Souza",
    "please charge {} for it",
    "passa no crédito {}",
    "{} vence 01/31",
    "o número é {} e a validade é 10/29",
    "Can you put it on {}? exp. 04/27",
]
# Ordinary things. Each is also tried beside the words "card" and "token", which wake the rules.
ORDINARY = [
    *[
        "<uuid>",
        "<d8>-<d4>-4<d3>-8<d3>-<d12>",
        "sha256:<h64>",
        "commit <h40>",
        "trace <h32>",
        "<b22>",
        "<u44>",
    ],
    *["17<d11>", "2027<d10>", "17<d14>", "pedido 4<d15>", "pagar o boleto 5<d15> vencimento 12/29"],
    *["<d5>.<d5> <d5>.<d6> <d5>.<d6> 9 <d14>", "35<d2>" + " <d4>" * 10, "8<d3>" + " <d4>" * 11],
    *["order 4<d15> placed 12/29/2026", "IMEI 35<d13>", "+55 11 9<d4>-<d4>", "DE89 3704 0044 0532 0130 00"],
    *["chatcmpl-<b29>", "call_<b24>", "toolu_01<b22>", "pi_3<b23>", "cus_<b14>", "pk_live_<b24>"],
    *["wamid.<b50>==", "SM<h32>", "task-<b32>", "risk_<h40>", "sk-telecom-announces-its-2026-results-today"],
    *["hf_hub_download", "npm_config_registry", "ASIA-PACIFIC", "SKU-<d6>", "next_page_token=<b40>"],
    *[
        '{"nextToken": "<b60>"}',
        '{"idempotency_key": "<uuid>"}',
        '{"key": "<b32>"}',
        '{"session_id": "<h32>"}',
    ],
    *['{"token": "USDC", "total_tokens": 1200}', '{"token": "0x<h40>"}', '{"authorization": "<uuid>"}'],
    *['{"authorization": "approved", "authorization_code": "<d6>"}', '{"cookie": "chocolate chip"}'],
    *['{"cookies": [{"id": "<uuid>", "name": "Oat"}]}', '{"access_key": "35<d42>"}', "?key=<uuid>"],
    *["https://example.com/get?key=uploads/2027/<h32>.pdf", "PWD=/srv/shop", "the page token is <b40>"],
    *["-----BEGIN CERTIFICATE-----\n<s64>\n<s64>\n<s20>\n-----END CERTIFICATE-----"],
    "00000010: 4<d3> <d4> <d4> <d4> 5<d3> <d4> <d4> <d4>  ................",
]
ENCODINGS = {
    "base64": lambda data: base64.b64encode(data).decode(),
    "base64url": lambda data: base64.urlsafe_b64encode(data).decode().rstrip("="),
    "hex": bytes.hex,
    "data URL": lambda data: "data:image/png;base64," + base64.b64encode(data).decode(),
    "MIME": lambda data: base64.encodebytes(data).decode().replace("\n", "\r\n"),
    "wrapped base64url": lambda data: re.sub(r"(.{64})", "\\1\n", base64.urlsafe_b64encode(data).decode()),
    "indented": lambda data: textwrap.indent(base64.encodebytes(data).decode(), "    "),
    "printed bytes": lambda data: repr(base64.encodebytes(data)),
}


def fill(template, chance):
    def part(found):
        if found[1] == "uuid":
            return str(UUID(int=chance.getrandbits(128), version=4))
        if found[1] == "jwt":
            claims = {"alg": "HS256", "typ": "JWT"}, {"sub": str(chance.getrandbits(40))}
            encoded = [ENCODINGS["base64url"](json.dumps(one).encode()) for one in claims]
            return ".".join([*encoded, fill("<u43>", chance)])
        return "".join(chance.choices(ALPHABETS[found[1][0]], k=int(found[1][1:])))

    return re.sub(r"<(uuid|jwt|[a-z]\d+)>", part, template)


def keys_in_places(chance, keys=KEYS, places=PLACES):
    """Yields each text with the secret in it."""
    for template in keys:
        for place in places:
            key = fill(template, chance)
            yield place.format(key), key


def secrets_in_context(chance, templates=IN_CONTEXT):
    for template in templates:
        before, secret, after = re.split("[«»]", fill(template, chance))
        yield before + secret + after, secret


def cards_in_sentences(chance, sentences=CARD_SENTENCES):
    for sentence in sentences:
        start = fill(chance.choice(["4<d14>", "52<d13>", "37<d12>", "6062<d11>"]), chance)
        total = sum(sum(divmod(int(digit) * (2 - at % 2), 10)) for at, digit in enumerate(start[::-1]))
        number = f"{start}{-total % 10}"
        yield sentence.format(number), number


def ordinary_texts(chance):
    for template in ORDINARY:
        text = fill(template, chance)
        yield text
        yield f"{text}\n\nThe rest of this page is about something else entirely: your card and its token."


def is_withheld(secret, masked):
    """Whether no 12 characters of the secret are left in a row."""
    return not any(secret[at : at + 12] in masked for at in range(max(1, len(secret) - 11)))
