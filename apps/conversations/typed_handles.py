"""Reads customers' phone numbers and e-mail addresses out of what people type or paste."""

import re
import unicodedata
from dataclasses import dataclass

import phonenumbers
from django.db import transaction
from django.utils.translation import gettext as _

from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.conversations.handles import Handle, normalised
from apps.conversations.identity import standard, valid_phone
from apps.core.errors import Invalid
from apps.spaces.models import Space

_WHATSAPP_LINK = re.compile(
    r"(?:https?://)?(?:wa\.me/|(?:\w+\.)?whatsapp(?:\.com/|://)send/?\?(?:\S*&)?phone=)(?:\+|%2b)?([0-9]+)\S*"
)
_ADDRESS = re.compile(r"(?:[0-9]+:)?\w[\w.%+'=&#-]*@[\w-]+(?:\.[\w-]+)*")
_DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-")
# Digits that are part of a longer word, such as `order-11987654321`, belong to an id.
_NUMBER = re.compile(r"(?<![\w+])(?<!\w[-/.])[(\[]?\+? ?\(?[0-9][0-9 ()\[\]./-]{5,80}(?<=[0-9])(?![\w@]|-\w)")
_GAP = re.compile(r"[ /]+")
_SCIENTIFIC = re.compile(r"(\d)[.,](\d+)e\+(\d{1,2})")
_FORMATTED_AS_NUMBER = re.compile(r"(\d{7,}|\d{1,3}(?:[.,]\d{3}){2,})(?:[.,]00?)?")


@dataclass(frozen=True)
class Typed:
    # Every phone number and address that the text could mean, the likeliest first.
    handles: list[Handle]
    # What is wrong with a number or an address in the text, in words for the person who typed it.
    problem: str = ""


def read_typed(space: Space, text: str) -> Typed:
    text = unicodedata.normalize("NFKC", without_invisibles(text)).translate(_DASHES).lower()
    if formatted := _FORMATTED_AS_NUMBER.fullmatch(text):
        text = _digits(formatted[1])
    elif (scientific := _SCIENTIFIC.fullmatch(text)) and len(scientific[2]) == int(scientific[3]):
        text = scientific[1] + scientific[2]
    elif scientific:
        return Typed(
            [], _("A spreadsheet has rounded this number. Format its column as text and export it again.")
        )
    text = _WHATSAPP_LINK.sub(r"+\1,", text)
    handles = [_address(address) for address in _ADDRESS.findall(text)]
    problem = ""
    if text.count("@") > sum(
        handle.type != "email" or "." in handle.value.split("@")[1] for handle in handles
    ):
        problem = _("This is not a complete e-mail address. Check what comes before and after the @.")

    for written in _NUMBER.findall(_ADDRESS.sub(",", text)):
        if 7 <= len(_digits(written)) <= 60:
            numbers = _valid_numbers(written, space.phone_region)
            if not numbers:
                # A sender may use a number that the numbering plan does not know, so it is still tried.
                numbers = _readings(written, space.phone_region)
                problem = problem or _why_not_a_number(written, space.phone_region)
            handles += [Handle("phone_e164", number) for number in numbers]
    return Typed(list(dict.fromkeys(handles)), problem)


def without_invisibles(text: str) -> str:
    """Chat apps wrap what is copied from them in direction marks."""
    return "".join(letter for letter in text if unicodedata.category(letter) != "Cf").strip()


def _address(address: str) -> Handle:
    as_whatsapp = normalised(Handle("wa_jid", address))
    return as_whatsapp if as_whatsapp.type == "phone_e164" else Handle("email", address)


def _valid_numbers(written: str, region: str) -> list[str]:
    """The valid readings of one number or, failing that, of several that spaces or slashes separate."""
    if valid := list(filter(_is_valid, _readings(written, region))):
        return valid
    for gap in reversed(list(_GAP.finditer(written))):
        if first := list(filter(_is_valid, _readings(written[: gap.start()], region))):
            return first + _valid_numbers(written[gap.end() :], region)
    return []


def _readings(written: str, region: str) -> list[str]:
    """In E.164. Without a plus sign, the digits are either national or begin with a country code."""
    digits = _digits(written)
    ways = [f"+{digits}"] if "+" in written else [digits, f"+{digits.removeprefix('00')}"]
    numbers = []
    for way in ways:
        try:
            number = phonenumbers.parse(way, region or None)
        except phonenumbers.NumberParseException:
            continue
        numbers.append(phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164))
    return [number for number in numbers or ways[: "+" in written] if 8 <= len(number) <= 16]


def _is_valid(number: str) -> bool:
    return valid_phone(standard(Handle("phone_e164", number)).value) is not None


def _why_not_a_number(written: str, region: str) -> str:
    if "+" in written:
        return _("This is not a valid phone number. Check its country code, area code and digits.")
    if not region:
        return _("If this is a phone number, add its country code, or set this space's country.")
    return _("If this is a phone number, it is incomplete or mistyped. Check that it has its area code.")


def _digits(written: str) -> str:
    return re.sub(r"\D", "", written)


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
