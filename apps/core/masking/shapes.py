"""Finds secrets that can be recognised by their shape alone, such as a provider's prefix and length.

The prefixes, alphabets and lengths are facts from the providers and from the public rule sets of gitleaks and
TruffleHog. Lengths are looser here, because providers change them and error messages cut keys short.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

Span = tuple[int, int]


class Shape(NamedTuple):
    """`anchors` are literal texts, parted by `|`. `after` must follow one, and `before` must precede it.

    The secret is all three together, or only the group in `after` or `before` if there is one.
    """

    anchors: str
    after: str
    before: str = ""


# What a slug like `sk-telecom-review` lacks: twelve characters in a row with a digit or an inner capital,
# four such changes close together, or a stretch that is too long for a word.
_RANDOM = (
    # No key is this long, and the check spares the slower ones after it.
    r"(?![\w-]{700})"
    r"(?=[\w-]{0,80}?(?=[A-Za-z0-9]{12})[A-Z]{0,11}(?:[a-z]{1,11}[A-Z\d]|\d{1,11}[A-Za-z])"
    r"|(?>[\w-]{0,14}?(?:[a-z\d][A-Z]|[A-Za-z]\d)){4}|[\w-]{0,60}?[A-Za-z0-9]{24})"
)
_KEY = _RANDOM + r"[\w-]{20,400}+(?![\w-])"
_HEX_KEY = r"[0-9a-f]{32,64}+(?![A-Za-z0-9])"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_SIGNATURE = r"((?:[\w%+/=~-]|\\/){16,}+)"
# A line break, as it is or escaped once or more.
_BREAK = r"(?:\s|\\++[nr])"

SHAPES = (
    # Our own source keys, personal tokens and webhook secrets.
    Shape("nia_sk_|nia_pt_", _KEY),
    Shape("whsec_", r"[A-Za-z0-9+/]{24,200}+={0,2}"),
    # Models. `sk-` serves OpenAI, Anthropic, DeepSeek and OpenRouter, and `sk_` ElevenLabs and Stripe.
    Shape("sk-", rf"(?:lf-{_UUID}|{_RANDOM}[\w-]{{28,400}}+(?![\w-]))"),
    Shape("sk_|rk_", rf"(?:(?:live|test|prod)_[A-Za-z0-9]{{16,250}}+|{_RANDOM}[\w-]{{32,400}}+)"),
    # Groq, xAI, Perplexity, NVIDIA, LangSmith, Pinecone, Hugging Face, Replicate and Bedrock.
    Shape("gsk_|xai-|pplx-|nvapi-|lsv2_|pcsk_", _KEY),
    Shape("hf_|api_org_|r8_", _RANDOM + r"[A-Za-z0-9]{34,40}+(?![\w-])"),
    Shape("ABSK|bedrock-api-key-", r"[A-Za-z0-9+/]{100,4000}+={0,2}"),
    # Clouds. An AWS key id takes along the secret that follows it in a credentials file.
    Shape("AKIA|ASIA", r"[A-Z2-7]{16}(?![A-Za-z0-9])(?:[,:\s]{1,3}[A-Za-z0-9+/]{40}(?![\w+/=]))?"),
    Shape("AIza", r"[\w-]{35}(?![A-Za-z0-9])"),
    Shape("ya29.", r"(?:[a-z]\.)?[\w-]{20,}+"),
    Shape("1//0", _KEY),
    Shape("7Q~|8Q~", r"[\w~.-]{31,34}+(?![\w~-])", before=r"[\w~.-]{3}"),
    Shape("LTAI", _RANDOM + r"[A-Za-z0-9]{20}(?![A-Za-z0-9])"),
    Shape(".atlasv1.", r"[\w=-]{60,90}+", before=r"[A-Za-z0-9]{14}"),
    # Google's OAuth clients, DigitalOcean, Heroku, Vault, Supabase, Netlify, Tailscale, Doppler and Databricks.
    Shape("GOCSPX-|dop_v1_|doo_v1_|dor_v1_|HRKU-|hvs.|hvb.|sbp_|sb_secret_|nfp_|tskey-|dp.pt.", _KEY),
    Shape("dapi", _HEX_KEY),
    # Code: GitHub, npm, PyPI, RubyGems, Docker, Linear, Notion, Postman, Sentry, Grafana, GitLab and Atlassian.
    Shape("ghp_|gho_|ghu_|ghs_|ghr_|github_pat_|npm_|pypi-AgE|rubygems_|dckr_pat_|dckr_oat_", _KEY),
    Shape("lin_api_|ntn_|PMAK-|sntryu_|glsa_", _KEY),
    Shape(
        "glpat-|gldt-|glrt-|glptt-|gloas-|glcbt-",
        r"(?=[\w-]{0,40}[A-Z\d])[\w-]{20,400}+(?:\.[0-9a-z]{2,9}+){0,2}",
    ),
    Shape("ATATT3|ATCTT3|sntrys_|glc_", r"[\w+/=-]{60,}+"),
    # Chat and mail: Slack, Meta and WhatsApp, Telegram, Discord, SendGrid, Brevo and Mailchimp.
    Shape("xoxb-|xoxp-|xoxa-|xoxr-|xoxs-|xoxc-|xoxe-|xapp-", r"\d[A-Za-z0-9-]{20,}+"),
    Shape("EAA", _RANDOM + r"(?![A-Za-z0-9]*AAAAA)[A-Za-z0-9]{80,600}+(?![\w+/=-])"),
    Shape(":AA", r"[\w-]{32,34}+(?![\w-])", before=r"(?:bot)?\d{8,12}"),
    Shape("MTA|MTE|MTI|MTM|MTQ|MTU", r"[A-Za-z0-9]{21,25}\.[\w-]{6}\.[\w-]{27,40}+(?![\w-])"),
    Shape("SG.", r"[\w-]{22}\.[\w-]{43}"),
    Shape("xkeysib-", _KEY),
    Shape("|".join(f"-us{digit}" for digit in range(1, 10)), r"\d?(?![\w-])", before=r"[0-9a-f]{32}"),
    # Whoever has the address of a chat webhook can post to it.
    Shape("hooks.slack.com/", r"(?:services|workflows|triggers)/([A-Za-z0-9/]{30,}+)"),
    Shape("discord.com/api/webhooks/|discordapp.com/api/webhooks/", r"\d{17,20}/([\w-]{60,}+)"),
    Shape("webhook.office.com/webhookb2/", r"([\w@/-]{60,}+)"),
    # Shops and payments: Shopify, Square, HubSpot, Mercado Pago and Asaas.
    Shape("shpat_|shpca_|shppa_|shpss_", _HEX_KEY),
    Shape("sq0atp-|sq0csp-", _KEY),
    Shape("pat-na1-|pat-eu1-", _UUID),
    Shape("APP_USR-", r"\d{8,20}-\d{6}-[0-9a-f]{32}-\d{4,12}"),
    Shape("$aact_", r"[\w+/=:-]{40,}+"),
    # A JSON Web Token, signed (three parts) or encrypted (five).
    Shape(
        "eyJ",
        r"[A-Za-z0-9]{10,}+(?:[_-][A-Za-z0-9]*+){0,40}+={0,2}\."
        r"(?:e[y3w][\w-]++={0,2}(?:\.[\w-]++)?|[\w-]*+(?:\.[\w-]{8,}+){3})",
    ),
    # A private key, with its headers. One that was cut short goes as far as its lines do.
    Shape(
        "-----BEGIN ",
        rf"[A-Z0-9 ]{{0,30}}PRIVATE KEY(?: BLOCK)?-----(?:{_BREAK}*+[A-Z][\w-]{{2,20}}: [^\n\\]{{1,100}}+)*+"
        rf"(?:(?:[A-Za-z0-9+/=]|\\/|{_BREAK}){{8,}}+-----END [A-Z0-9 ]{{0,50}}-----"
        rf"|(?:{_BREAK}*+(?:[A-Za-z0-9+/=]|\\/){{16,}}+)++)",
    ),
    Shape("AGE-SECRET-KEY-1", r"[A-Z0-9]{58}"),
    # Signed URLs lose their signature and keep the rest, so that one still sees which file was meant.
    Shape("Signature=|signature=|sig=|hmac=|Signature%3D|sig%3D", _SIGNATURE),
    Shape("?key=|&key=|?auth=|&auth=", rf"(?!{_UUID})({_RANDOM}[\w-]{{24,200}}+)(?![\w./%-])"),
    # Connection strings and commands. `Password=` and `user:password@` in a URL have rules of their own.
    Shape("AccountKey=|SharedAccessKey=", _SIGNATURE),
    Shape(";Pwd=|;PWD=|;pwd=|; Pwd=|; PWD=", r"(\{[^}\n]{1,128}\}|[^;\s\"']{1,128}+)"),
    Shape("--password ", r" *+(?![-$<\[])(\"[^\"\n]{1,128}\"|'[^'\n]{1,128}'|[^\s\"']{1,128}+)"),
    Shape(
        "mysql |mysqldump ",
        r"(?:(?!mysql)[^\n|;&]){0,300}?(?<!\S)-p(?![$<\[]|\d+:\d)[\"']?([^\s\"']{1,128}+)",
    ),
    Shape("@tcp(", r"", before=r"[\w.-]{1,32}:([^\s:\"']{1,64})"),
    Shape("jdbc:oracle:thin:", r"\w{1,32}/([^\s@]{1,64}+)@"),
    Shape(
        "curl ",
        r"(?:(?!curl )[^\n]|\\\n){0,300}?(?<!\S)(?:-u|--user)[ =]\\?[\"']?([^\s:\"'$]{1,128}+:[^\s\"'\\$]++)",
    ),
)


class _Rule(NamedTuple):
    after: re.Pattern[bytes]
    before: re.Pattern[bytes] | None


def _rules_by_anchor() -> dict[bytes, list[_Rule]]:
    rules = defaultdict(list)
    for anchors, after, before in SHAPES:
        rule = _Rule(re.compile(after.encode()), re.compile(rf"{before}\Z".encode()) if before else None)
        for anchor in anchors.encode().split(b"|"):
            rules[anchor].append(rule)
    return rules


_RULES = _rules_by_anchor()
ANCHORS = list(_RULES)
_find_anchors = BytesAhoCorasick(ANCHORS, implementation=Implementation.DFA).find_matches_as_indexes
# A letter or digit may touch the start of a secret only as the end of an escape, such as `\n` or `%20`.
_ESCAPE = re.compile(rb"(?:\\[nrt]|%[0-9A-Fa-f]{2}|\\u[0-9A-Fa-f]{4})\Z")
_JSON_ESCAPE = re.compile(rb'\\[\\"nrt]')
_LONGEST_BEFORE = 100


def may_be_in(text: str) -> bool:
    """For a text or for a value's JSON, whose escapes could break a shape."""
    encoded = text.encode("ascii", "replace")
    plain = _JSON_ESCAPE.sub(_unescaped, encoded)
    return any(find(encoded)) or (plain != encoded and any(find(plain)))


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return escape[0].decode("unicode_escape").encode()


def find(text: bytes) -> Iterator[Span]:
    """Where the secrets are, in order. Case matters."""
    reached = 0
    for start, anchor in sorted((start, ANCHORS[number]) for number, start, _ in _find_anchors(text, True)):
        if start < reached:
            continue
        for rule in _RULES[anchor]:
            if span := _match(rule, text, start, start + len(anchor)):
                reached = span[1]
                yield span
                break


def _match(rule: _Rule, text: bytes, start: int, end: int) -> Span | None:
    if not (rule.before or _starts_a_word(text, start)) or not (after := rule.after.match(text, end)):
        return None
    if not rule.before:
        return after.span(1) if after.lastindex else (start, after.end())
    if not (before := rule.before.search(text, max(0, start - _LONGEST_BEFORE), start)):
        return None
    if before.lastindex:
        return before.span(1)
    return (before.start(), after.end()) if _starts_a_word(text, before.start()) else None


def _starts_a_word(text: bytes, start: int) -> bool:
    inside_word = start > 0 and text[start - 1 : start + 1].isalnum()
    return not inside_word or _ESCAPE.search(text, max(0, start - 6), start) is not None
