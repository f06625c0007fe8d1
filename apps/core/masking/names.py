"""What a field's name says that its value may be."""

import re
from functools import lru_cache

from apps.core.masking import cards, credentials, vocabulary
from apps.core.masking.folding import fold, visible

# A field is often listed as a pair: one of these members names it, and one of those holds its value.
LABEL_KEYS = frozenset(
    spelling
    for key in (
        *("name", "key", "field", "header", "label", "id", "type", "path", "selector"),
        *("nome", "nombre", "chave", "campo"),
    )
    for spelling in (key, key.title())
) | {"field_name", "fieldName", "ParameterKey"}
VALUE_KEYS = frozenset(
    {
        "value",
        "Value",
        "values",
        "valor",
        "Valor",
        "field_value",
        "fieldValue",
        "ParameterValue",
        "stringValue",
    }
)

_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(rb"[a-z0-9]+")
# As in `PGPASSWORD` and `password2`.
_JOINED_PASSWORD = re.compile(rb"([a-z]*)password\d?|(?:senha|contrasena)\d")
_PIN = re.compile(r"\s*\d{4,12}\s*")
_DIRECTORY = re.compile(rb"~?/|[a-z]:[\\/]")
_LONGEST_NAME = 100
_KEYWORDS = (
    vocabulary.CODE_NAMES
    | vocabulary.PASSWORD_WORDS
    | {vocabulary.SHORT_PASSWORD_NAME}
    | vocabulary.SECRET_NAMES
    | vocabulary.TOKEN_NAMES
    | vocabulary.HEADER_NAMES
)


def kinds_of(name: str) -> tuple[str, ...]:
    """What a field with this name may hold: a marker's kind, a possible `token` or `pwd`, or a header."""
    return (_cached_kinds if len(name) <= _LONGEST_NAME else _kinds)(name)


def abridged(name: str) -> str:
    """A short name that means the same, which is quick to look up for each of the values under it."""
    return name if len(name) <= _LONGEST_NAME else " ".join(_kinds(name))


def labels_a_secret(label: object, value: object, key: str = "") -> bool:
    """Whether `label`, under `key`, names `value` as a field's name would.

    Stricter than for a name, since a label is data: a product may be called "Enamel pin".
    """
    if type(label) is not str or len(label) > _LONGEST_NAME or not (kinds := kinds_of(label)):
        return False
    if vocabulary.MARKER.search(fold(label)):
        return False
    if kinds == ("card",):
        return True
    # A count in a chart, an option in a menu, or the result of a check.
    if type(value) is int and value < 1000 and "cvv" not in kinds:
        return False
    words = _words(label)
    if type(value) is str and len(value) <= _LONGEST_NAME:
        is_option = key.lower() == "label" and _words(value) == words
        if is_option or vocabulary.NOT_A_PASSWORD.fullmatch(fold(value)):
            return False
    # A plug's pins, or one on a map.
    if kinds == ("password",) and b"pin" in words and not _may_be_a_pin(value):
        return False
    if all(word in _KEYWORDS or word in vocabulary.QUALIFIERS for word in words):
        return True
    if " " in label or not vocabulary.ABOUT_A_SECRET.isdisjoint(words):
        return False
    return words[-1] != b"pin" and (words[-1] in _KEYWORDS or words[-1] == b"key")


def _may_be_a_pin(value: object) -> bool:
    """Looks one level down and no further, since each level of a value may ask."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return any(isinstance(item, str | int) and _PIN.fullmatch(str(item)) for item in items)


def goes_with_a_card(name: str) -> bool:
    is_expiry = "month" in name.lower() and not vocabulary.EXPIRY_NAMES.isdisjoint(_words(name))
    return is_expiry or "cvv" in kinds_of(name)


def withheld_as(kinds: tuple[str, ...], folded: bytes) -> tuple[str, bytes] | None:
    """The first of `kinds` that the value fits, and the digits that its marker shows."""
    for kind in kinds:
        if kind == "card":
            digits = folded.translate(None, cards.SEPARATORS)
            if cards.is_card_number(digits) and any(cards.candidates(folded)):
                return kind, digits[-4:]
        elif kind == "token":
            if credentials.looks_like_a_token(folded):
                return "secret", b""
        elif kind == "pwd":
            if not (_DIRECTORY.match(folded) or vocabulary.NOT_A_PASSWORD.fullmatch(folded)):
                return "password", b""
        elif kind in ("secret", "password") or (kind == "cvv" and folded.isdigit() and len(folded) in (3, 4)):
            return kind, b""
    return None


def is_compound(name: str) -> bool:
    return "_" in name or "-" in name or _CAMEL_CASE.search(name) is not None


def _words(name: str) -> list[bytes]:
    words = _WORD.findall(fold(_CAMEL_CASE.sub(" ", visible(name)[0])))
    return [b"password" if _is_joined_password(word) else word for word in words]


def _is_joined_password(word: bytes) -> bool:
    joined = _JOINED_PASSWORD.fullmatch(word)
    return joined is not None and joined[1] not in vocabulary.ABOUT_A_SECRET


def _kinds(name: str) -> tuple[str, ...]:
    words = set(in_order := _words(name))
    named = {
        "secret": words & vocabulary.SECRET_NAMES
        or words >= {b"api", b"key"}
        or (
            tuple(in_order[-2:]) in vocabulary.SECRET_ENDINGS and in_order[0] not in vocabulary.ABOUT_A_SECRET
        ),
        "card": words & vocabulary.CARD_NAMES,
        "cvv": words & vocabulary.CODE_NAMES or any(words >= phrase for phrase in vocabulary.CODE_PHRASES),
        "password": words & vocabulary.PASSWORD_WORDS,
        "pwd": in_order[-1:] == [vocabulary.SHORT_PASSWORD_NAME],
        "token": _may_name_a_token(in_order),
        "cookie": in_order[-1:] in ([b"cookie"], [b"cookies"]),
        "authorization": in_order[-1:] == [b"authorization"],
    }
    return tuple(kind for kind, matches in named.items() if matches)


def _may_name_a_token(words: list[bytes]) -> bool:
    if words[-1:] == [b"key"]:
        return not vocabulary.SECRET_KEYS.isdisjoint(words[-2:])
    return not vocabulary.TOKEN_NAMES.isdisjoint(words[-1:]) and vocabulary.HARMLESS_TOKENS.isdisjoint(words)


_cached_kinds = lru_cache(maxsize=4096)(_kinds)
