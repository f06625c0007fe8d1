"""Conditions written in SQL, for the few that nearly every read has.

The ORM takes longer to build a subquery than the database takes to answer it.
"""

import re
from typing import Any

from django.db.models import BooleanField, F, Func, Q, Value

_PLACE = re.compile(r"\{(\w+)\}")


def condition(sql: str, **parts: Any) -> Q:
    """Makes a filter from SQL in which each `{name}` is a column, given as `F`, or a value.

    The SQL must never evaluate to NULL, or negating the filter would leave rows out.
    """
    return Q(_Condition(sql, parts))


class _Condition(Func):
    output_field = BooleanField()

    def __init__(self, sql: str, parts: dict[str, Any]) -> None:
        super().__init__(*(part if isinstance(part, F) else Value(part) for part in parts.values()))
        self.sql, self.names = sql, list(parts)

    def as_sql(self, compiler: Any, connection: Any, *_: Any, **__: Any) -> tuple[str, Any]:
        parts = dict(zip(self.names, map(compiler.compile, self.get_source_expressions()), strict=True))
        parameters = [parameter for name in _PLACE.findall(self.sql) for parameter in parts[name][1]]
        return f"({_PLACE.sub(lambda place: parts[place[1]][0], self.sql)})", parameters
