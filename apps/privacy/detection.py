"""Finds personal data in text: names with a token-classification model, the rest with validators."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import phonenumbers
from django.conf import settings
from stdnum.br import cnpj, cpf

EMAIL = re.compile(r"(?<![\w.%+-])[\w.%+-]{1,64}@(?:[^\W_][\w-]{0,62}\.){1,8}[^\W\d_]{2,63}")
_DOCUMENTS = {
    "cnpj": (
        cnpj,
        re.compile(r"(?<!\w)[0-9A-Z]{2}\.?[0-9A-Z]{3}\.?[0-9A-Z]{3}/?[0-9A-Z]{4}-?[0-9]{2}(?!\w)"),
    ),
    "cpf": (cpf, re.compile(r"(?<![\w+])[0-9]{3}\.?[0-9]{3}\.?[0-9]{3}-?[0-9]{2}(?!\w)")),
}
_BARE_NUMBER = re.compile(r"[0-9]{11,15}")
_PERSON_LABELS = {"PER", "PERSON"}
_WINDOW, _OVERLAP = 512, 64


class Finding(NamedTuple):
    start: int
    end: int
    kind: str


NameFinder = Callable[[Sequence[str]], list[list[Finding]]]


def validated(text: str, phone_region: str) -> Iterator[Finding]:
    """The surest kinds come first."""
    yield from (Finding(*found.span(), "email") for found in EMAIL.finditer(text))
    for kind, (validator, pattern) in _DOCUMENTS.items():
        yield from (
            Finding(*found.span(), kind) for found in pattern.finditer(text) if validator.is_valid(found[0])
        )
    for match in phonenumbers.PhoneNumberMatcher(text, phone_region or None):
        yield Finding(match.start, match.end, "phone")
    # A WhatsApp id is an international number without its plus sign.
    if _BARE_NUMBER.fullmatch(text) and any(phonenumbers.PhoneNumberMatcher("+" + text, None)):
        yield Finding(0, len(text), "phone")


def name_finder() -> NameFinder:
    """Loads the model, once a process. That takes seconds and hundreds of megabytes, so only the job calls it."""
    classify = _pipeline(settings.PII_MODEL)

    def find(texts: Sequence[str]) -> list[list[Finding]]:
        return [
            [
                Finding(span["start"], span["end"], "person")
                for span in spans
                if span["entity_group"] in _PERSON_LABELS
            ]
            for spans in (classify(list(texts)) if texts else [])
        ]

    return find


@cache
def _pipeline(model: str) -> Any:
    from transformers import AutoTokenizer, pipeline

    tokenizer = AutoTokenizer.from_pretrained(model, model_max_length=_WINDOW)
    return pipeline(
        "token-classification",
        model=model,
        tokenizer=tokenizer,
        aggregation_strategy="first",
        stride=_OVERLAP,
    )
