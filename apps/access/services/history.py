import json
from typing import Any

from django.db import transaction

from apps.access.models import AccessChange, User
from apps.audit.actors import Actor
from apps.audit.services import write_receipt
from apps.core.crypto.vault import ORGANISATION


@transaction.atomic(savepoint=False)
def record_change(
    user: User, kind: str, *, actor: Actor, reason: str = "", detail: dict[str, Any] | None = None
) -> AccessChange:
    """Adds a line to the person's access history, and writes a receipt in the organisation's chain."""
    detail = detail or {}
    change = AccessChange.objects.create(
        user=user, kind=kind, actor_id=actor.id, actor_label=actor.label, reason=reason, detail=detail
    )
    facts = {name: value if isinstance(value, str) else json.dumps(value) for name, value in detail.items()}
    facts["email"] = user.email
    write_receipt(
        ORGANISATION, f"person.{kind}", actor=actor, target=f"person:{user.id}", detail=facts, note=reason
    )
    return change
