"""Which handles name the same customer.

Handles are joined only when they cannot belong to two people:

- the spellings of one phone number, including WhatsApp's for Brazil, Mexico and Argentina;
- an id whose value is an e-mail address or a phone number, and that address or number;
- a document number with and without its punctuation;
- an app user id that a source sends with no scope, and the same id in that source's spans.

Any other id means something only within its type and scope. Links and holds store keys that come from these
rules, so a change to the rules needs a data migration.
"""

import re
from contextlib import suppress
from typing import NamedTuple
from uuid import UUID

import phonenumbers
from phonenumbers import PhoneNumberType

from apps.conversations.handles import PERSONAL_JID, Handle, handle_key
from apps.spaces.models import Space

DOCUMENT_TYPES = ("gov_id_hmac", "org_registry_hmac")
_FREE_FORM_TYPES = ("app_user_id", "system_id", "anon_id")

# Each pattern's groups are the digits that both spellings share. The first template is the standard one.
_TWO_SPELLINGS = [
    # WhatsApp leaves out the ninth digit of many Brazilian mobiles. Landlines begin with 2 to 5, and so
    # the mobile 9 3456-7890 is not the landline 3456-7890.
    (re.compile(r"\+55([1-9]{2})9?([6-9][0-9]{7})"), "+55{}9{}", "+55{}{}"),
    # WhatsApp keeps the 1 that Mexico dropped in 2019.
    (re.compile(r"\+521?([2-9][0-9]{9})"), "+52{}", "+521{}"),
    # Argentine mobiles take a 9 from abroad. WhatsApp always has it, and people often leave it out.
    (re.compile(r"\+549?([1-3][0-9]{9})"), "+549{}", "+54{}"),
]
_MAY_HAVE_TRUNK_ZERO = re.compile(r"\+[2-9][0-9]{1,2}0")
_EMAIL = re.compile(r"(?:mailto:)?([^@\s:]+@(?!g\.us$)[^@\s.]+(?:\.[^@\s.]+)+)")
_MARKED_AS_PHONE = re.compile(r"(?:(?:whatsapp|tel|sms):\+?|\+)([0-9 ().-]{7,24})")
# Shorter runs of digits are too often a sequence number or a national id.
_WHATSAPP_DIGITS = re.compile(r"[1-9][0-9]{11,12}")
_PHONE_AS_ID = (
    "+{}",
    "{}",
    "whatsapp:+{}",
    "whatsapp:{}",
    "tel:+{}",
    "sms:+{}",
    "{}@s.whatsapp.net",
    "{}@c.us",
)
_MOBILE = (PhoneNumberType.MOBILE, PhoneNumberType.FIXED_LINE_OR_MOBILE)


def standard(handle: Handle) -> Handle:
    """The one spelling that all of a customer's equivalent handles share. `handle` is normalised."""
    if handle.type in _FREE_FORM_TYPES:
        handle = _as_contact(handle.value) or handle
    if handle.type == "phone_e164":
        return Handle("phone_e164", _phone_spellings(handle.value)[0])
    if handle.type in DOCUMENT_TYPES:
        return Handle(handle.type, bare_document(handle.value), handle.scope)
    return handle


def spellings(handle: Handle) -> list[Handle]:
    """The standard spelling of a normalised handle, then the others that senders use for it."""
    first = standard(handle)
    numbers = _phone_spellings(first.value) if first.type == "phone_e164" else []
    return list(dict.fromkeys([first, *(Handle("phone_e164", number) for number in numbers), handle]))


def as_ids(handle: Handle) -> list[str]:
    """The ways in which agents write this phone number or e-mail address when they use it as an id."""
    if handle.type == "email":
        return [handle.value]
    numbers = [one.value for one in spellings(handle) if one.type == "phone_e164"]
    return [form.format(number[1:]) for number in numbers for form in _PHONE_AS_ID]


def contact_in(name: str) -> Handle | None:
    """The phone number or e-mail address that an id consists of, in its standard spelling."""
    contact = _as_contact(name)
    return standard(contact) if contact else None


def bare_document(number: str) -> str:
    return re.sub(r"[\s./-]", "", number).upper() or number


class LinkKeys(NamedTuple):
    """The columns by which a `HandleLink` is found. The model describes each."""

    handle_key: UUID
    customer_key: UUID | None
    value_key: UUID | None

    @property
    def names(self) -> list[UUID]:
        """The keys under which a hold or an erasure may have marked this handle."""
        return [self.handle_key, self.customer_key] if self.customer_key else [self.handle_key]


def link_keys(space: Space, handle: Handle, source_name: str | None) -> LinkKeys:
    """For a normalised handle that this source sent."""
    customer = standard(handle)
    if customer.type == "app_user_id" and not customer.scope:
        # This is the handle that the same user id becomes in the source's spans.
        customer = Handle("app_user_id", customer.value, source_name)
    return LinkKeys(
        handle_key(space, handle),
        None if customer == handle else handle_key(space, customer),
        None if customer.type in ("phone_e164", "email") else value_key(space, customer.value),
    )


def value_key(space: Space, value: str) -> UUID:
    """Finds an id by its value alone, for people who know neither its type nor its scope."""
    return space.vault.keyed_hash("handle value", value)


def _phone_spellings(number: str) -> list[str]:
    if _MAY_HAVE_TRUNK_ZERO.match(number) and (valid := valid_phone(number)):
        number = phonenumbers.format_number(valid, phonenumbers.PhoneNumberFormat.E164)
    for pattern, *templates in _TWO_SPELLINGS:
        if match := pattern.fullmatch(number):
            return [template.format(*match.groups()) for template in templates]
    return [number]


def _as_contact(value: str) -> Handle | None:
    """The phone number or e-mail address that an id consists of, if it plainly is one."""
    value = value.lower()
    if marked := PERSONAL_JID.fullmatch(value) or _MARKED_AS_PHONE.fullmatch(value):
        digits = re.sub(r"\D", "", marked[1])
        return Handle("phone_e164", f"+{digits}") if 7 <= len(digits) <= 15 else None
    if address := _EMAIL.fullmatch(value):
        return Handle("email", address[1])
    if _WHATSAPP_DIGITS.fullmatch(value):
        valid = valid_phone(_phone_spellings(f"+{value}")[0])
        if valid and phonenumbers.number_type(valid) in _MOBILE:
            return Handle("phone_e164", f"+{value}")
    return None


def valid_phone(number: str) -> phonenumbers.PhoneNumber | None:
    with suppress(phonenumbers.NumberParseException):
        if phonenumbers.is_valid_number(parsed := phonenumbers.parse(number)):
            return parsed
    return None
