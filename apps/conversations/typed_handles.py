"""Reads a customer's phone number or e-mail address as people type or paste it."""

import re
import unicodedata
from email.utils import parseaddr

import phonenumbers
from django.db import transaction
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.conversations.handles import Handle, normalised
from apps.core.errors import Invalid
from apps.spaces.models import Space

_PHONE = re.compile(
    r"(?:tel:|whatsapp:|(?:https?://)?wa\.me/)? ?(?P<number>[(\[]?\+?[0-9\s()\[\].\-/\u2010-\u2015\u2212]{7,32})",
    re.IGNORECASE,
)


def typed_handles(space: Space, text: str, field: str = "") -> list[Handle]:
    """Every handle that the text could mean, the likeliest first. Empty when it is no phone or e-mail."""
    text = without_invisibles(text)
    if "@" in text:
        address = parseaddr(text.lower().removeprefix("mailto:"))[1].rstrip(".")
        as_whatsapp = normalised(Handle("wa_jid", address))
        if as_whatsapp.type == "phone_e164":
            return [as_whatsapp]
        return [Handle("email", address)] if all(address.partition("@")) else []
    typed = _PHONE.fullmatch(unicodedata.normalize("NFKC", text))
    digits = re.sub(r"\D", "", typed["number"]) if typed else ""
    if not typed or not 7 <= len(digits) <= 18:
        return []

    if "+" in typed["number"]:
        # As written too: a sender may use a number that the numbering plan does not know.
        numbers = [*map(_e164, _readings("+" + digits)), "+" + digits]
    else:
        national = _readings(digits, space.phone_region)
        abroad = _readings("+" + digits.removeprefix("00"))
        valid = list(filter(phonenumbers.is_valid_number, national + abroad))
        numbers = [_e164(reading) for reading in valid or national]
    if not numbers and not space.phone_region:
        raise Invalid(field, _("add the country code to this phone number, or set this space's country"))
    return [Handle("phone_e164", number) for number in dict.fromkeys(numbers)]


def without_invisibles(text: str) -> str:
    """Chat apps wrap what is copied from them in direction marks."""
    return "".join(letter for letter in text if unicodedata.category(letter) != "Cf").strip()


def _readings(digits: str, region: str = "") -> list[phonenumbers.PhoneNumber]:
    try:
        number = phonenumbers.parse(digits, region or None)
    except phonenumbers.NumberParseException:
        return []
    return [number] if phonenumbers.is_possible_number(number) else []


def _e164(number: phonenumbers.PhoneNumber) -> str:
    return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)


@transaction.atomic
def set_phone_region(space: Space, region: str, *, actor: Actor) -> None:
    """`region` is an ISO 3166 code, or empty to always ask for the country code."""
    if region and region not in phonenumbers.SUPPORTED_REGIONS:
        raise Invalid("phone_region", _("not a country with phone numbers"))
    if Space.objects.filter(id=space.id).exclude(phone_region=region).update(phone_region=region):
        detail = {"before": space.phone_region, "after": region}
        write_receipt(
            space.id, "space.phone_region_set", actor=actor, target=f"space:{space.id}", detail=detail
        )
    space.phone_region = region
