"""What to do about a stored row that was changed or partly deleted outside the console.

Such a row is named, and work goes on with the others. Open one row under `naming`, and many through `Damage`.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from django.core.exceptions import ObjectDoesNotExist
from django.db.models import Model
from django.utils.translation import gettext as _

from apps.core.crypto.vault import Unreadable
from apps.core.errors import Conflict

logger = logging.getLogger(__name__)

Row = TypeVar("Row", bound=Model)
Opened = TypeVar("Opened")


class Damaged(Conflict):
    code = "damaged"

    def __init__(self, row: Model) -> None:
        super().__init__(
            _("%(name)s cannot be read: it was changed or partly deleted outside the console.")
            % {"name": name_of(row)}
        )


def name_of(row: Model) -> str:
    """Such as `turn:ID`, the form that the target of a receipt has."""
    return f"{row._meta.model_name}:{row}"


@contextmanager
def naming(row: Model) -> Iterator[None]:
    """Raises `Damaged` when a payload of the row does not decrypt, or a row that it needs is gone."""
    try:
        yield
    except (Unreadable, ObjectDoesNotExist):
        logger.error("%s is damaged. Run the verify command.", name_of(row))
        raise Damaged(row) from None


class Damage(Generic[Row]):
    """Collects the damaged rows that one piece of work has had to pass over."""

    def __init__(self) -> None:
        self.rows: list[Row] = []

    @property
    def names(self) -> list[str]:
        return [name_of(row) for row in self.rows]

    def readable(
        self, rows: Iterable[Row], open_row: Callable[[Row], Opened]
    ) -> Iterator[tuple[Row, Opened]]:
        """Yields each healthy row with what `open_row` returns for it."""
        for row in rows:
            try:
                with naming(row):
                    opened = open_row(row)
            except Damaged:
                self.rows.append(row)
            else:
                yield row, opened


def readable(rows: Iterable[Row], open_row: Callable[[Row], Opened]) -> Iterator[tuple[Row, Opened]]:
    """For work that has nobody to tell. The damaged rows are named only in the log."""
    return Damage[Row]().readable(rows, open_row)
