"""Fills every field of a struct from its annotations, and reads back everything that the database holds."""

import json
import re
from datetime import UTC, datetime
from itertools import count
from uuid import uuid4

from django.apps import apps
from django.db import connection
from msgspec import inspect

from apps.core.classified import Category
from apps.core.crypto.vault import Vault

# For the fields that take no free text.
_NEUTRAL = ["b:1", "sha256:" + "0" * 64, "0" * 64, "0" * 8, "2026-01", "12", "plain", "plain.name"]
_FORMS = ["{}", "contact:crm:{}", "s3://bucket/{}", "beneficiary:{}", "tel_{}", "tel.tel_{}"]


class Filler:
    """`spellings(category)` gives the texts to plant. A field gets the first of them that it can hold."""

    def __init__(self, spellings):
        self.spellings, self.planted, self._numbers = spellings, 0, count()

    def fill(self, struct, **fixed):
        """As JSON, with one item in a list for each type that the list takes."""
        return self._values(inspect.type_info(struct), None)[0] | fixed

    def _values(self, kind, category):
        match kind:
            case inspect.Metadata():
                return self._values(kind.type, (kind.extra or {}).get("category", category))
            case inspect.UnionType():
                options = sorted(kind.types, key=lambda option: not _is_string(option))
                found = [value for option in options for value in self._values(option, category)]
                return [value for value in found if value is not None]
            case inspect.StructType():
                members = {one.encode_name: self._values(one.type, category)[0] for one in kind.fields}
                return [members | ({kind.tag_field: kind.tag} if kind.tag else {})]
            case inspect.ListType():
                return [self._values(kind.item_type, category)]
            case inspect.DictType():
                return [
                    {self._values(kind.key_type, category)[0]: self._values(kind.value_type, category)[0]}
                ]
            case inspect.StrType():
                return [self._string(kind, category)]
            case inspect.AnyType():
                key, item = (self._string(inspect.StrType(), category) for _ in range(2))
                return [{"nested": [{key: item}]}]
            case inspect.TupleType():
                return [[self._values(item, category)[0] for item in kind.item_types]]
            case inspect.LiteralType():
                return [kind.values[0]]
            case inspect.DateTimeType():
                return [datetime.now(UTC).isoformat()]
            case inspect.UUIDType():
                return [str(uuid4())]
        return [{inspect.BoolType: False, inspect.NoneType: None}.get(type(kind), 1)]

    def _string(self, kind, category):
        def fits(text):
            return len(text) <= (kind.max_length or len(text)) and re.search(kind.pattern or "", text)

        spellings = [] if category is Category.OPAQUE else self.spellings(category)
        if planted := next(filter(fits, (form.format(one) for one in spellings for form in _FORMS)), None):
            self.planted += 1
            return planted
        return next(filter(fits, [f"plain-{next(self._numbers)}", *_NEUTRAL, "a:b:c", "s3://b/c", "self"]))


def _is_string(kind):
    return isinstance(getattr(kind, "type", kind), inspect.StrType)


class Everything:
    """Watches what is encrypted, so that it can read any column of any table, a new one included."""

    def __init__(self, monkeypatch):
        self._plain, encrypt = {}, Vault.encrypt

        def watched(vault, data, place):
            payload = encrypt(vault, data, place)
            self._plain[payload] = data
            return payload

        monkeypatch.setattr(Vault, "encrypt", watched)

    def cells(self):
        """Each cell as (`app.Model.column`, its text)."""
        with connection.cursor() as cursor:
            for model in apps.get_models():
                cursor.execute(f'SELECT * FROM "{model._meta.db_table}"')
                names = [column[0] for column in cursor.description]
                for row in cursor.fetchall():
                    for name, cell in zip(names, row, strict=True):
                        yield f"{model._meta.label}.{name}", self._text(cell)

    def columns_with(self, is_canary):
        return {column for column, text in self.cells() if is_canary(text)}

    def _text(self, cell):
        if isinstance(cell, bytes | memoryview):
            return self._plain.get(bytes(cell), bytes(cell)).decode(errors="replace")
        return json.dumps(cell) if isinstance(cell, dict | list) else str(cell)
