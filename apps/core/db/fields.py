from typing import Any

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

from apps.core.crypto.vault import ORGANISATION, vault_of


class CodePointCharField(models.CharField):
    """A text column that sorts by code point on both databases, as the leaves of a Merkle tree must."""

    def db_parameters(self, connection: BaseDatabaseWrapper) -> dict[str, Any]:
        collation = "C" if connection.vendor == "postgresql" else None
        return {**super().db_parameters(connection), "collation": collation}


class EncryptedTextField(models.TextField):
    """Stores what people type, such as a reason, encrypted with the organisation's key. It cannot be
    searched.
    """

    def get_internal_type(self) -> str:
        return "BinaryField"

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> bytes | None:
        if value is None:
            return None
        return vault_of(ORGANISATION).encrypt(value.encode(), "text") if value else b""

    def from_db_value(self, value: bytes | None, *_: Any) -> str | None:
        if value is None:
            return None
        return vault_of(ORGANISATION).decrypt(value, "text").decode() if value else ""
