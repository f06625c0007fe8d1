"""Reads a customer's phone number or e-mail address as people type or paste it."""

import re
import unicodedata
from email.utils import parseaddr

import phonenumbers
from django.utils.translation import gettext as _

from apps.conversations.handles import Handle
from apps.core.errors import Invalid
from apps.spaces.models import Space

_LIKE_A_PHONE = re.compile(r"(?:tel:)?\(?\+?[0-9\s().\-/\u2010-\u2015]{7,30}", re.IGNORECASE)


def typed_handles(space: Space, text: str, field: str = "") -> list[Handle]:
    """Every handle that the text could mean, the likeliest first. Empty when it is no phone or e-mail."""
    # Chat apps wrap a copied number in invisible direction marks.
    text = "".join(letter for letter in text if unicodedata.category(letter) != "Cf").strip()
    if "@" in text:
        address = parseaddr(text.lower().removeprefix("mailto:"))[1]
        return [Handle("email", address)] if address else []
    if not _LIKE_A_PHONE.fullmatch(text):
        return []

    digits = re.sub(r"\D", "", text)
    readings = ["+" + digits.removeprefix("00")]
    if "+" not in text and space.phone_region:
        readings.insert(0, digits)
    numbers = [number for reading in readings if (number := _possible_number(reading, space.phone_region))]
    if "+" in text:
        numbers.append(readings[0])
    if not numbers and not space.phone_region:
        raise Invalid(field, _("add the country code to this phone number, or set this space's country"))
    return [Handle("phone_e164", number) for number in dict.fromkeys(numbers)]


def _possible_number(text: str, region: str) -> str | None:
    try:
        number = phonenumbers.parse(text, region or None)
    except phonenumbers.NumberParseException:
        return None
    possible = phonenumbers.is_possible_number(number)
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164) if possible else None
