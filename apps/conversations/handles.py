"""A handle is a phone number, an e-mail address or an id by which a sender names a customer."""

import re
from typing import Annotated, Literal
from uuid import UUID

from msgspec import Meta, Struct

from apps.core.errors import Invalid
from apps.core.wire import Short
from apps.spaces.models import Space

HandleType = Literal[
    "phone_e164",
    "wa_id",
    "wa_jid",
    "wa_lid",
    "wa_bsuid",
    "email",
    "gov_id_hmac",
    "app_user_id",
    "system_id",
    "org_registry_hmac",
    "email_domain",
    "anon_id",
]
SubjectKind = Literal["person", "account", "partner", "staff"]

_PHONE_NOISE = re.compile(r"[\s().-]")
_PHONE = re.compile(r"\+[0-9]{7,15}")
PERSONAL_JID = re.compile(r"([0-9]{7,15})(?::[0-9]+)?@(?:s\.whatsapp\.net|c\.us)")


class Handle(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    type: HandleType
    value: Annotated[str, Meta(min_length=1, max_length=320)]
    scope: Short | None = None
    subject_kind: SubjectKind | None = None


def normalised(handle: Handle, field: str = "handle") -> Handle:
    """The handle as it is stored. A WhatsApp id that is a phone number becomes that phone number."""
    value = handle.value.strip()
    if handle.type == "wa_jid" and (jid := PERSONAL_JID.fullmatch(value)):
        return Handle("phone_e164", "+" + jid[1])
    if handle.type in ("phone_e164", "wa_id"):
        number = _PHONE_NOISE.sub("", value)
        number = "+" + number.removeprefix("+") if handle.type == "wa_id" else number
        if not _PHONE.fullmatch(number):
            raise Invalid(f"{field}.value", "expected a phone number with its country code")
        return Handle("phone_e164", number)
    if handle.type in ("email", "email_domain"):
        return Handle(handle.type, value.lower())
    if handle.type in ("system_id", "wa_bsuid") and not handle.scope:
        raise Invalid(f"{field}.scope", "required for this type")
    return Handle(handle.type, value, handle.scope)


def handle_key(space: Space, handle: Handle) -> UUID:
    """`handle` is normalised."""
    scope = handle.scope or ""
    return space.vault.keyed_hash(f"handle:{handle.type}", f"{len(scope)}:{scope}{handle.value}")
