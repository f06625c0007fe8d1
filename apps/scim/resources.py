"""The SCIM resources that the console keeps. Other attributes, a password among them, are read and dropped."""

from typing import Annotated, Any
from unicodedata import normalize

import scim2_models as scim
from pydantic import Field
from scim2_models import URN, ComplexAttribute, Mutability, Required, Resource, Uniqueness

LONGEST_NAME = 320


class Email(ComplexAttribute):
    # The library's own type refuses reserved domains such as .local, which company directories often use.
    value: str | None = None
    display: str | None = None
    type: Annotated[str | None, Field(examples=["work", "home", "other"])] = None
    primary: bool | None = None


class User(Resource[Any]):
    """A person."""

    __schema__ = URN("urn:ietf:params:scim:schemas:core:2.0:User")

    user_name: Annotated[str | None, Uniqueness.server, Required.true] = None
    name: scim.Name | None = None
    display_name: str | None = None
    active: bool | None = None
    emails: list[Email] | None = None

    @property
    def addresses(self) -> list[str]:
        """What could be their address in the console, best first."""
        emails = sorted(self.emails or [], key=lambda email: (not email.primary, email.type != "work"))
        return [address for address in (*(email.value for email in emails), self.user_name) if address]


class Member(ComplexAttribute):
    value: Annotated[str | None, Mutability.immutable, scim.CaseExact.true] = None
    ref: Annotated[scim.Reference["User"] | None, Mutability.immutable] = Field(
        None, serialization_alias="$ref", validation_alias="$ref"
    )


class Group(Resource[Any]):
    """A group of people."""

    __schema__ = URN("urn:ietf:params:scim:schemas:core:2.0:Group")

    display_name: Annotated[str | None, Uniqueness.server, Required.true] = None
    members: list[Member] | None = None


def name_key(name: str) -> str:
    """The form in which the library compares names that ignore case."""
    return normalize("NFC", normalize("NFC", name).lower())


def check_name(name: str | None, attribute: str, *, required: bool = False) -> str:
    name = name or ""
    if len(name) > LONGEST_NAME or "\0" in name or (required and not name.strip()):
        detail = f"{attribute} must have 1 to {LONGEST_NAME} characters, and no NUL."
        raise scim.InvalidValueException(detail=detail)
    return name
