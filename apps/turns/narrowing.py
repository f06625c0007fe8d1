from typing import TypeVar

from django.db.models import Exists, Model, OuterRef, Q, QuerySet

M = TypeVar("M", bound=Model)


def few_of(rows: QuerySet[M], few: Q) -> QuerySet[M]:
    """The same as `rows.filter(few)`, but always found through the indexes that serve `few`.

    SQLite without statistics takes any index that starts with the space for a good one, and reads all of it.
    """
    return rows.model._default_manager.filter(few, Exists(rows.filter(pk=OuterRef("pk"))))
