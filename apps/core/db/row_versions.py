from typing import Any

from django.db.models import Func, TextField


class RowVersion(Func):
    """Text that changes whenever the row of the given column is written. On SQLite, which keeps none, it is null.

    PostgreSQL writes each change as a new row, and notes the transaction that wrote it and where it lies.
    """

    arity, output_field = 1, TextField()

    def as_sql(self, *_: Any, **__: Any) -> tuple[str, Any]:
        return "NULL", []

    def as_postgresql(self, compiler: Any, _connection: Any) -> tuple[str, Any]:
        column: Any = self.source_expressions[0]
        table = compiler.quote_name_unless_alias(column.alias)
        return f"concat({table}.xmin, {table}.ctid)", []
