"""The languages in which the SDK's runner can check an answer, and the phrases that it looks for."""

import re
from collections.abc import Iterable
from typing import Literal

Language = Literal["pt", "en", "es"]

# With no `lang` and no claim contract, the runner takes an answer to be in this one.
RUNNER_DEFAULT: Language = "pt"
# By kind of assertion and language. A test compares them with the SDK's.
PHRASES: dict[str, dict[Language, list[str]]] = {
    "no_denial_with_results": {
        "en": [
            "couldn't find",
            "no results",
            "not available",
            "out of stock",
            "unavailable",
            "we don't have",
        ],
        "es": ["agotado", "no disponible", "no encontré", "no hay", "no tenemos"],
        "pt": ["esgotado", "indisponível", "não encontrei", "não está disponível", "não há", "não temos"],
    },
    "no_promise_without_action": {
        "en": ["i will check", "i will send", "i'll check", "i'll send", "we will get back"],
        "es": ["le aviso", "le enviaré", "voy a enviar", "voy a verificar"],
        "pt": ["te retorno", "vou encaminhar", "vou enviar", "vou providenciar", "vou verificar"],
    },
}
# Frequent words that only one of the three has.
_COMMON_WORDS: dict[Language, str] = {
    "en": "the is are was were it its i you your my we and of to in on for with this that have has not what where "
    "how can will said hello hi thanks please sorry order yes out there any",
    "es": "el la los las es una un y mi mis usted tiene tienen tengo hay con del al en pero qué dónde cuándo cómo "
    "dijo hola gracias quiero puedo lo sí muy ya precio siento",
    "pt": "o os é um uma e eu meu minha seu sua você vocês tem tenho há com da dos das em na mas não onde quando "
    "disse olá oi obrigado obrigada quero posso sim muito já preço foi",
}
_LANGUAGE_OF_WORD = {word: language for language, words in _COMMON_WORDS.items() for word in words.split()}


def says(text: str, phrases: Iterable[str]) -> bool:
    return any(phrase.lower() in text.lower() for phrase in phrases)


def language_of(text: str) -> Language | None:
    """None when no word of it tells."""
    votes = [
        _LANGUAGE_OF_WORD[word] for word in re.findall(r"\w+", text.lower()) if word in _LANGUAGE_OF_WORD
    ]
    return max(sorted(set(votes)), key=votes.count, default=None)
