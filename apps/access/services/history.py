import json
from collections.abc import Mapping
from typing import Any

from django.db import transaction

from apps.access.models import AccessChange, User
from apps.audit.actors import Actor
from apps.audit.services import Act, write_receipts
from apps.core.crypto.vault import ORGANISATION


def record_change(
    user: User, kind: str, *, actor: Actor, reason: str = "", detail: dict[str, Any] | None = None
) -> AccessChange:
    """Adds a line to the person's access history, and writes a receipt in the organisation's chain."""
    return record_changes({user: detail or {}}, kind, actor=actor, reason=reason)[0]


@transaction.atomic(savepoint=False)
def record_changes(
    details: Mapping[User, dict[str, Any]], kind: str, *, actor: Actor, reason: str = ""
) -> list[AccessChange]:
    changes = AccessChange.objects.bulk_create(
        AccessChange(
            user=user, kind=kind, actor_id=actor.id, actor_label=actor.label, reason=reason, detail=detail
        )
        for user, detail in details.items()
    )
    acts = [
        Act(f"person.{kind}", f"person:{user.id}", _as_text(detail) | {"email": user.email}, reason)
        for user, detail in details.items()
    ]
    write_receipts(ORGANISATION, acts, actor=actor)
    return changes


def _as_text(detail: dict[str, Any]) -> dict[str, str]:
    return {name: value if isinstance(value, str) else json.dumps(value) for name, value in detail.items()}
