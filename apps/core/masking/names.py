"""What a field's name says that its value may be."""

import re
from functools import lru_cache

from apps.core.masking import cards
from apps.core.masking.folding import fold, visible

_CAMEL_CASE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(rb"[a-z0-9]+")
_CARD_NAMES = {
    *(b"card", b"cartao", b"tarjeta", b"pan", b"cc"),
    *(b"cards", b"cartoes", b"tarjetas", b"cardnumber", b"creditcard"),
}
_CODE_NAMES = {b"cvv", b"cvv2", b"cvc", b"cvc2", b"cvn"}
_CODE_PHRASES = ({b"security", b"code"}, {b"codigo", b"seguranca"}, {b"codigo", b"seguridad"})
_PASSWORD_NAMES = {b"password", b"passwd", b"passcode", b"senha", b"contrasena", b"pin"}
_LONGEST_CACHED_NAME = 100


def kinds_of(name: str) -> tuple[str, ...]:
    return (_cached_kinds if len(name) <= _LONGEST_CACHED_NAME else _kinds)(name)


def withheld_as(kinds: tuple[str, ...], folded: bytes) -> tuple[str, bytes] | None:
    """The first of `kinds` that the value fits, and the digits that its marker shows."""
    for kind in kinds:
        if kind == "card":
            digits = folded.translate(None, cards.SEPARATORS)
            if cards.is_card_number(digits) and any(cards.candidates(folded)):
                return kind, digits[-4:]
        elif kind != "cvv" or (folded.isdigit() and len(folded) in (3, 4)):
            return kind, b""
    return None


def is_compound(name: str) -> bool:
    return "_" in name or "-" in name or _CAMEL_CASE.search(name) is not None


def _kinds(name: str) -> tuple[str, ...]:
    words = set(_WORD.findall(fold(_CAMEL_CASE.sub(" ", visible(name)[0]))))
    named = {
        "secret": words & {b"secret", b"apikey"} or words >= {b"api", b"key"},
        "card": words & _CARD_NAMES,
        "cvv": words & _CODE_NAMES or any(words >= phrase for phrase in _CODE_PHRASES),
        "password": words & _PASSWORD_NAMES,
    }
    return tuple(kind for kind, matches in named.items() if matches)


_cached_kinds = lru_cache(maxsize=4096)(_kinds)
