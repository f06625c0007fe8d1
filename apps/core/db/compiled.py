"""Queries that the ORM turns into SQL once, for the few that run all the time.

Building such a query takes several times as long as running it, and on live traffic that was half of all the work.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from inspect import signature
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, Field, QuerySet
from django.utils.functional import cached_property

from apps.core.db import round_trips


class _Argument(Expression):
    def __init__(self, position: int) -> None:
        super().__init__(Field())
        self.position = position

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", [self]


class Compiled:
    """Decorates a function that returns a `values_list` queryset. Calling it then returns the rows.

    The function runs once, with stand-ins, so it may only hand its arguments to lookups. A set of keys is for
    an `in` lookup of a `filter`, and must be small enough for one query.
    """

    def __init__(self, build: Callable[..., QuerySet[Any, Any]]) -> None:
        self._build = build

    def __call__(self, *arguments: Any) -> list[Sequence[Any]]:
        return self.converted(round_trips.query(*self.statement(*arguments)))

    def converted(self, rows: list[tuple[Any, ...]]) -> list[Sequence[Any]]:
        """Takes rows as the driver gives them, and returns them as the ORM would."""
        compiler, _pieces, _parameters, converters = self._compiled
        return list(compiler.apply_converters(rows, converters) if converters else rows)

    def statement(self, *arguments: Any) -> round_trips.Statement:
        _compiler, pieces, parameters, _converters = self._compiled
        database = connections[DEFAULT_DB_ALIAS]
        sql, values = [pieces[0]], []
        for parameter, piece in zip(parameters, pieces[1:], strict=True):
            given = arguments[parameter.position] if isinstance(parameter, _Argument) else parameter
            if isinstance(given, set) and database.vendor == "postgresql":
                # One array is quicker to bind than its members, and keeps the SQL the same for any size.
                sql[-1] = sql[-1].removesuffix("IN (") + "= ANY("
                keys = [key.hex if isinstance(key, UUID) else f"{key:d}" for key in given]
                given = f"{{{','.join(keys)}}}"
            many = given if isinstance(given, set) else [given]
            values += [_adapted(value, database) for value in many]
            sql += [", ".join(["%s"] * len(many)) or "NULL", piece]
        return "".join(sql), values

    @cached_property
    def _compiled(self) -> tuple[Any, list[str], Sequence[Any], Any]:
        stand_ins = map(_Argument, range(len(signature(self._build).parameters)))
        compiler = self._build(*stand_ins).query.get_compiler(DEFAULT_DB_ALIAS)
        sql, parameters = compiler.as_sql()
        converters = compiler.get_converters([column for column, _sql, _alias in compiler.select])
        return compiler, sql.split("%s"), parameters, converters


def _adapted(value: Any, database: Any) -> Any:
    if isinstance(value, datetime):
        return database.ops.adapt_datetimefield_value(value)
    return value.hex if isinstance(value, UUID) else value
