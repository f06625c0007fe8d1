"""Changes the text and the references of a struct in place, and keeps it valid so that it still reads back."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import NODEFAULT, UNSET

from apps.core.classified.categories import Category
from apps.core.classified.shapes import Member, Shape, walked_members
from apps.core.json_values import map_json, with_distinct_keys

# Marks a value that was removed. Its field is reset to its default. If the field is required, the whole
# struct that holds it is removed too.
GONE: Any = object()

_MARKER = re.compile(r"\[(erased|withheld)[^\]]*\]")


class Rule(NamedTuple):
    # This is called with a whole JSON value and the name that `named_by` gives it. If it is None, all text is
    # removed.
    text: Callable[[Any, str], Any] | None
    # This is called with each string of a reference.
    reference: Callable[[str], str]


def rewrite(struct: Any, rule: Rule) -> None:
    if _struct(struct, None, rule) is GONE:
        raise TypeError(f"A {type(struct).__name__} cannot be stored without a field that was taken out.")


def drop_text(struct: Any) -> None:
    """Removes every `Text` field, and keeps the references, ids and times."""
    rewrite(struct, Rule(None, str))


def _struct(struct: Any, category: Category | None, rule: Rule) -> Any:
    kind: type = type(struct)
    members = walked_members(kind, category)
    # The names are read first, because the loop below may change the field that holds one.
    names = {one.name: getattr(struct, one.shape.named_by) for one in members if one.shape.named_by}
    for member in members:
        value = _value(getattr(struct, member.name), member.shape, rule, names.get(member.name) or "")
        if value is GONE and (value := _left_out(member)) is GONE:
            return GONE
        setattr(struct, member.name, value)
    return struct


def _value(value: Any, shape: Shape, rule: Rule, name: str = "") -> Any:
    if value is None or value is UNSET:
        return value
    if shape.category is Category.TEXT or (shape.category is None and shape.is_free):
        if rule.text is None:
            return GONE
        if not shape.has_structs:
            changed = rule.text(value, name)
            return value if changed == value else _fitted(changed, shape)
    if shape.items and isinstance(value, list | dict):
        return _each(value, shape, lambda item, place: _value(item, place, rule))
    if shape.category is Category.OPAQUE:
        return value
    if type(value) in shape.structs:
        return _struct(value, shape.category, rule)
    if not shape.is_free:
        return value
    changed = map_json(value, lambda one, _: rule.reference(one) if type(one) is str else one, keys=True)
    return value if changed == value else _fitted(changed, shape)


def _each(value: list | dict, shape: Shape, change: Callable[[Any, Shape], Any]) -> Any:
    assert shape.items
    if isinstance(value, list):
        items = [new for item in value if (new := change(item, shape.items)) is not GONE]
        return items if len(items) >= shape.fewest_items else GONE
    assert shape.keys
    pairs = ((change(key, shape.keys), change(item, shape.items)) for key, item in value.items())
    return with_distinct_keys(
        ((key, item) for key, item in pairs if GONE not in (key, item)), shape.keys.longest
    )


def _fitted(value: Any, shape: Shape) -> Any:
    """Makes a changed value valid for its field again, or returns GONE if it cannot.

    A marker can be longer than the text that it replaced, or have characters that the field's pattern
    refuses.
    """
    if shape.items and isinstance(value, list | dict):
        return _each(value, shape, _fitted)
    if not isinstance(value, str):
        return value
    if not shape.pattern:
        return value[: shape.longest] if len(value) >= shape.shortest else GONE
    for spelling in (value, value.replace(" ", "_"), _MARKER.sub(r"\1", value)):
        # A pattern may also limit the length, so shorter and shorter prefixes are tried, up to 1,000 of them.
        whole = spelling[: shape.longest]
        first_marker = marker.end() if (marker := _MARKER.search(whole)) else 1
        for length in range(len(whole), max(first_marker, len(whole) - 1000) - 1, -1):
            if shape.pattern.search(whole[:length]):
                return whole[:length]
    return GONE


def _left_out(member: Member) -> Any:
    declared = member.declared
    if declared.default_factory is not NODEFAULT:
        return declared.default_factory()
    if not declared.required:
        return UNSET if declared.default is NODEFAULT else declared.default
    if member.shape.keys:
        return {}
    return [] if member.shape.items and not member.shape.fewest_items else GONE
