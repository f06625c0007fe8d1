"""The annotations that classify a field. One on a list, dict or struct covers all that has none of its own."""

from enum import Enum
from typing import Annotated, TypeVar

from msgspec import Meta

T = TypeVar("T")


class Category(Enum):
    TEXT = "text"
    REFERENCE = "reference"
    OPAQUE = "opaque"


# What a customer said, or a value about them. It is masked, loses an erased handle, and goes in a value drop.
Text = Annotated[T, Meta(extra={"category": Category.TEXT})]
# A name, key or version that a sender chose. It is masked and loses an erased handle, but stays in a value drop.
Reference = Annotated[T, Meta(extra={"category": Category.REFERENCE})]
# A digest, or an id by which a row is found. Changing it would lose the row, so nothing does.
Opaque = Annotated[T, Meta(extra={"category": Category.OPAQUE})]


def named_by(sibling: str) -> Meta:
    """For a value whose name is in another field. The name tells masking whether the value is a secret."""
    return Meta(extra={"named_by": sibling})
