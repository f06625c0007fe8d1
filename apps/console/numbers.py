"""Formats numbers for the reader's language. A page can have hundreds, and Django's formatter is slow."""

from functools import cache

from django.utils.formats import get_format
from django.utils.translation import get_language


def number(value: float, places: int = 0, *, trim: bool = False) -> str:
    """`trim` drops zeros from the end of the decimals."""
    digits = f"{value:,}" if isinstance(value, int) and not places else f"{value:,.{places}f}"
    if trim and places:
        digits = digits.rstrip("0").rstrip(".")
    return digits.translate(_separators(get_language()))


def dollars(amount: float, places: int) -> str:
    """Writes US$ outside English, because in Brazil a bare $ would be read as the Brazilian real."""
    return ("$" if get_language() == "en" else "US$\N{NO-BREAK SPACE}") + number(amount, places)


@cache
def _separators(language: str | None) -> dict[int, str]:
    return {
        ord(","): get_format("THOUSAND_SEPARATOR", language),
        ord("."): get_format("DECIMAL_SEPARATOR", language),
    }
