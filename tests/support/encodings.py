"""The encodings that tools put around text, each with the way back."""

import base64
import html
import json
import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote, unquote_plus


class Encoding(NamedTuple):
    name: str
    encode: Callable[[str], str]
    decode: Callable[[str], str]


def _from_json(text):
    return json.loads(f'"{text}"')


def _each(pattern, spell):
    return lambda text: re.sub(pattern, lambda found: spell(found[0]), text)


def _in_base64(name, encode, decode):
    return Encoding(
        name, lambda text: encode(text.encode()).decode(), lambda text: decode(text + "==").decode()
    )


ESCAPES = [
    Encoding("percent", lambda text: quote(text, safe=""), unquote),
    Encoding("form", quote_plus, unquote_plus),
    Encoding("json", lambda text: json.dumps(text)[1:-1], _from_json),
    Encoding("strict json", _each(r"[^\w ]", lambda sign: f"\\u{ord(sign):04X}"), _from_json),
    Encoding("html", html.escape, html.unescape),
    Encoding("strict html", _each(r"[^\w\s]", lambda sign: f"&#x{ord(sign):x};"), html.unescape),
    Encoding(
        "markdown",
        _each(r"[\\_*().+-]", lambda sign: f"\\{sign}"),
        _each(r"\\[\\_*().+-]", lambda pair: pair[1]),
    ),
]
WRAPPERS = [
    _in_base64("base64", base64.b64encode, base64.b64decode),
    _in_base64(
        "base64url", lambda data: base64.urlsafe_b64encode(data).rstrip(b"="), base64.urlsafe_b64decode
    ),
    _in_base64("mime", base64.encodebytes, base64.b64decode),
]
