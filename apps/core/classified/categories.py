"""The annotations that classify a field.

An annotation on a list, dict or struct also applies to everything inside it that has no annotation of its
own.
"""

from enum import Enum
from typing import Annotated, TypeVar

from msgspec import Meta

T = TypeVar("T")


class Category(Enum):
    TEXT = "text"
    REFERENCE = "reference"
    OPAQUE = "opaque"


# What a customer said, or a value about them. It is masked, an erased customer's handles are removed from it,
# and a value drop deletes it.
Text = Annotated[T, Meta(extra={"category": Category.TEXT})]
# A name, key or version that a sender chose. It is masked and erased handles are removed from it, but a value
# drop keeps it.
Reference = Annotated[T, Meta(extra={"category": Category.REFERENCE})]
# A digest, or an id that is used to find a row. It is never changed, because the row could then not be found.
Opaque = Annotated[T, Meta(extra={"category": Category.OPAQUE})]


def named_by(sibling: str) -> Meta:
    """For a value whose name is in another field. The name tells masking whether the value is a secret."""
    return Meta(extra={"named_by": sibling})
