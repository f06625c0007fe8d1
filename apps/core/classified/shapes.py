"""Reads a struct's annotations, once, into the form that the walks need."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from msgspec import inspect

from apps.core.classified.categories import Category


@dataclass
class Shape:
    """Describes what a field, a list item or a dict key may hold.

    msgspec allows a union at most one string type, one list type and one dict type, so one shape is enough.
    """

    # This is None if the field has no annotation. Its strings are then treated as text, and a test fails.
    category: Category | None
    named_by: str = ""
    # True if the value itself can be a string or arbitrary JSON.
    is_free: bool = False
    shortest: int = 0
    longest: int | None = None
    pattern: re.Pattern[str] | None = None
    fewest_items: int = 0
    # The shape of a list's items, or of a dict's values.
    items: "Shape | None" = None
    keys: "Shape | None" = None
    structs: list[type] = field(default_factory=list)
    # Whether there is a struct here or anywhere below.
    has_structs: bool = False

    def parts(self) -> Iterator["Shape"]:
        yield self
        for part in (self.keys, self.items):
            if part:
                yield from part.parts()

    @property
    def is_walked(self) -> bool:
        return any(part._may_have_words() for part in self.parts())

    def _may_have_words(self) -> bool:
        if self.category is Category.OPAQUE:
            return False
        # A struct that is text as a whole is dropped as a whole, even if it has only numbers.
        return self.is_free or any(
            self.category is Category.TEXT or walked_members(struct, self.category) for struct in self.structs
        )


class Member(NamedTuple):
    name: str
    shape: Shape
    declared: inspect.Field


@cache
def members_of(struct: type, inherited: Category | None = None) -> tuple[Member, ...]:
    """Every field of a struct or dataclass."""
    described: Any = inspect.type_info(struct)
    return tuple(Member(one.name, _shape(one.type, inherited), one) for one in described.fields)


@cache
def walked_members(struct: type, inherited: Category | None = None) -> tuple[Member, ...]:
    """The fields in which there may be text or a reference."""
    return tuple(member for member in members_of(struct, inherited) if member.shape.is_walked)


def _shape(declared: inspect.Type, inherited: Category | None) -> Shape:
    shape = Shape(inherited)
    for option in list(_options(declared, shape)):
        if isinstance(option, inspect.StrType):
            shape.is_free, shape.shortest, shape.longest = True, option.min_length or 0, option.max_length
            shape.pattern = re.compile(option.pattern) if option.pattern else None
        elif isinstance(option, inspect.AnyType | inspect.RawType | inspect.BytesType):
            shape.is_free = True
        elif isinstance(option, inspect.ListType):
            shape.items, shape.fewest_items = _shape(option.item_type, shape.category), option.min_length or 0
        elif isinstance(option, inspect.DictType):
            shape.keys = _shape(option.key_type, shape.category)
            shape.items = _shape(option.value_type, shape.category)
        elif isinstance(option, inspect.StructType | inspect.DataclassType):
            shape.structs.append(option.cls)
        elif _hides_strings(option):
            raise TypeError(
                f"A stored struct holds strings in lists, dicts and structs, and not in {option}."
            )
    shape.has_structs = any(part.structs for part in shape.parts())
    return shape


def _options(declared: inspect.Type, shape: Shape) -> Iterator[inspect.Type]:
    """Yields the plain types of a union, and records in `shape` the annotations that it finds on them."""
    if isinstance(declared, inspect.Metadata):
        extra = declared.extra or {}
        shape.category = extra.get("category", shape.category)
        shape.named_by = extra.get("named_by", shape.named_by)
        yield from _options(declared.type, shape)
    elif isinstance(declared, inspect.UnionType):
        for option in declared.types:
            yield from _options(option, shape)
    else:
        yield declared


def _hides_strings(option: inspect.Type) -> bool:
    """Says whether a container that we cannot walk, such as a set or a tuple, could hold text."""
    if isinstance(option, inspect.CollectionType):
        return _shape(option.item_type, None).is_walked
    if isinstance(option, inspect.TupleType):
        return any(_shape(item, None).is_walked for item in option.item_types)
    return isinstance(option, inspect.TypedDictType | inspect.NamedTupleType)
