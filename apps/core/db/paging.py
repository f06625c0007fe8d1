"""Keyset paging: a page costs the same however deep it is."""

import base64
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, TypeVar

import msgspec
from django.core.exceptions import ValidationError
from django.db.models import Model, Q, QuerySet

from apps.core.errors import Invalid

M = TypeVar("M", bound=Model)
T = TypeVar("T")


@dataclass
class Page(Generic[T]):
    items: list[T]
    next_cursor: str | None


def paginate(rows: QuerySet[M], order: tuple[str, ...], cursor: str | None, limit: int = 50) -> Page[M]:
    """Returns one page. The fields in `order` must all sort in one direction, and be unique together."""
    items = list(after(rows, order, cursor)[: limit + 1])
    return Page(items[:limit], cursor_at(items[limit - 1], order) if len(items) > limit else None)


def after(rows: QuerySet[M], order: tuple[str, ...], cursor: str | None) -> QuerySet[M]:
    """The rows past the cursor, in order."""
    if cursor:
        rows = rows.filter(_past_cursor(rows.model, order, cursor))
    return rows.order_by(*order)


def up_to(rows: QuerySet[M], order: tuple[str, ...], cursor: str) -> QuerySet[M]:
    """The rows that `after` leaves out, in no order."""
    return rows.exclude(_past_cursor(rows.model, order, cursor))


def _past_cursor(model: type[Model], order: tuple[str, ...], cursor: str) -> Q:
    names = [name.removeprefix("-") for name in order]
    return _past(names, _position(model, names, cursor), order[0].startswith("-"))


def cursor_at(row: object, order: tuple[str, ...]) -> str:
    position = [getattr(row, name.removeprefix("-")) for name in order]
    return base64.urlsafe_b64encode(msgspec.json.encode(position)).decode().rstrip("=")


def _position(model: type[Model], names: list[str], cursor: str) -> list[Any]:
    try:
        cells = msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=list[str | int])
        fields: list[Any] = [model._meta.get_field(name) for name in names]
        if any("\0" in str(cell) for cell in cells):
            raise ValueError
        position = [field.to_python(cell) for field, cell in zip(fields, cells, strict=True)]
        if any(
            isinstance(cell, datetime) and not (cell.tzinfo and 1 < cell.year < 9999) for cell in position
        ):
            raise ValueError
        return position
    except (ValueError, TypeError, ValidationError, msgspec.DecodeError):
        raise Invalid("cursor", "not one that this list gave") from None


def _past(names: list[str], position: list[Any], descending: bool) -> Q:
    beyond = "lt" if descending else "gt"
    condition = Q(**{f"{names[-1]}__{beyond}": position[-1]})
    for name, cell in reversed(list(zip(names[:-1], position, strict=False))):
        # The inclusive bound is what lets the database seek in its index.
        condition = Q(**{f"{name}__{beyond}e": cell}) & (Q(**{f"{name}__{beyond}": cell}) | condition)
    return condition
