"""Changes the scalars and keys of JSON values."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import Any


def map_json(value: Any, change: Callable[[Any, str], Any], *, keys: bool = False, name: str = "") -> Any:
    """Returns a copy of a JSON value, with `change(scalar, member_name)` in place of each scalar.

    With `keys`, the keys of objects are passed through `change` too.
    """
    if isinstance(value, dict):
        return with_distinct_keys(
            (change(key, "") if keys else key, map_json(item, change, keys=keys, name=key))
            for key, item in value.items()
        )
    if isinstance(value, list):
        return [map_json(item, change, keys=keys, name=name) for item in value]
    return change(value, name)


def with_distinct_keys(pairs: Iterable[tuple[Any, Any]], longest: int | None = None) -> dict[Any, Any]:
    """Builds a dict, numbering repeated keys. Masking can give two keys the same marker, and no value may be
    lost.
    """
    members: dict[Any, Any] = {}
    suffixes = (f"_{number}" for number in count(2))
    for key, item in pairs:
        free = key
        while free in members:
            suffix = next(suffixes)
            free = key[: longest and longest - len(suffix)] + suffix
        members[free] = item
    return members
