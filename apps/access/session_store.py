"""Stores each session under a hash of its id, so that a copy of the database cannot be used to sign in."""

from typing import Any

from django.contrib.sessions.backends import db
from django.utils import timezone

from apps.core.crypto.tokens import fingerprint


def _stored_id(session_key: str | None) -> str:
    """Hashes the id, and cuts the hash to the 40 characters that Django's column holds."""
    return fingerprint(session_key or "")[:40]


class SessionStore(db.SessionStore):
    def load(self) -> dict[str, Any]:
        try:
            row = self.model.objects.get(pk=_stored_id(self.session_key), expire_date__gt=timezone.now())
        except self.model.DoesNotExist:
            self._session_key = None
            return {}
        return self.decode(row.session_data)

    def exists(self, session_key: str) -> bool:
        return super().exists(_stored_id(session_key))

    def create_model_instance(self, data: dict[str, Any]) -> Any:
        row = super().create_model_instance(data)
        row.session_key = _stored_id(row.session_key)
        return row

    def delete(self, session_key: str | None = None) -> None:
        super().delete(_stored_id(session_key or self.session_key))
