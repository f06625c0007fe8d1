import json
from collections import Counter
from collections.abc import Iterable, Mapping
from copy import copy
from typing import Annotated, Any

import msgspec
from django.db import IntegrityError, transaction
from django.utils import timezone
from django.utils.translation import gettext as _
from msgspec import Meta

from apps.audit.actors import Actor
from apps.audit.models import Receipt
from apps.audit.services import write_receipt
from apps.core import wire
from apps.core.days import day_of
from apps.core.db import bulk
from apps.core.errors import Conflict, Invalid
from apps.core.text import clean_reason
from apps.core.wire import Name, Wire
from apps.spaces.models import Refusal, Source, Space
from apps.spaces.vocabulary import HIGHEST_CEILING, Audience, Verification, above, may_hold

Purposes = Annotated[list[Name], Meta(max_length=32)]
Operations = Annotated[list[Name], Meta(max_length=64)]
# With the policy, these decide whose events a source may recall, and who may recall its own.
RECALL_FIELDS = ("audience", "verification_ceiling", "vendor", "purposes")


class SourceFields(Wire):
    name: Name
    audience: Audience
    vendor: Name | None = None
    channel: Name | None = None
    purposes: Purposes = []
    verification_ceiling: Verification = "V2"
    confirms_before_acting: bool = False
    navigation_enabled: bool = True
    trusted_action_ops: Operations = []
    critical: bool = False


def draft_source(space: Space, fields: SourceFields) -> Source:
    """Returns a new source that is checked and not saved."""
    return Source(space=space, **_columns(fields))


def edited_copy(source: Source, changes: Mapping[str, Any]) -> Source:
    """Returns the source as `changes` would leave it, checked and not saved."""
    edited = copy(source)
    for name, value in _columns(wire.convert(fields_of(source) | dict(changes), SourceFields)).items():
        setattr(edited, name, value)
    if edited.audience != source.audience:
        _check_keys_fit(source, edited.audience)
    return edited


@transaction.atomic
def create_source(space: Space, fields: SourceFields, *, actor: Actor) -> Source:
    source = draft_source(space, fields)
    _save(source)
    detail = {"name": source.name, "audience": source.audience}
    write_receipt(space.id, "source.created", actor=actor, target=f"source:{source.id}", detail=detail)
    return source


@transaction.atomic
def edit_source(source: Source, changes: Mapping[str, Any], *, actor: Actor) -> Source:
    """Applies `changes`, which holds members of `SourceFields`. Existing keys keep their scopes."""
    lock_live_source(source)
    edited = edited_copy(source, changes)
    columns = {name: getattr(edited, name) for name in fields_of(source)}
    changed = {name: value for name, value in columns.items() if value != getattr(source, name)}
    if not changed:
        return source
    if "name" in changed and (
        source.cohorts.exists() or source.space.messages.filter(source=source).exists()
    ):
        source.first_name = source.id_scope
    for name, value in changed.items():
        setattr(source, name, value)
    _save(source)
    detail = {name: value if isinstance(value, str) else json.dumps(value) for name, value in changed.items()}
    write_receipt(source.space_id, "source.edited", actor=actor, target=f"source:{source.id}", detail=detail)
    return source


def fields_of(source: Source) -> dict[str, Any]:
    """Returns the source's values for the members of `SourceFields`."""
    fields = {field.name: getattr(source, field.name) for field in msgspec.structs.fields(SourceFields)}
    return fields | {"vendor": source.vendor or None, "channel": source.channel or None}


def recall_fields_of(source: Source) -> dict[str, Any]:
    fields = fields_of(source)
    return {name: fields[name] for name in RECALL_FIELDS}


@transaction.atomic
def revoke_source(source: Source, *, reason: str, actor: Actor) -> Receipt:
    """Revokes a source and all its keys for good, and returns the receipt, which lists those keys."""
    reason = clean_reason(reason)
    lock_live_source(source)
    source.revoked_at, source.revocation_reason = timezone.now(), reason
    source.save(update_fields=["revoked_at", "revocation_reason"])
    keys = source.keys.filter(revoked_at=None)
    key_ids = sorted(keys.values_list("id", flat=True))
    keys.update(revoked_at=source.revoked_at, revocation_reason=reason)
    return write_receipt(
        source.space_id,
        "source.revoked",
        actor=actor,
        target=f"source:{source.id}",
        item_ids=key_ids,
        note=reason,
    )


def lock_live_source(source: Source) -> None:
    """Locks the source's row and reads it again, so that no key is issued while it is edited or revoked."""
    source.refresh_from_db(from_queryset=Source.objects.select_for_update(no_key=True))
    if source.revoked_at:
        raise Conflict(_("This source is revoked."))


def count_refusals(source: Source, codes: Iterable[str]) -> None:
    now = timezone.now()
    rows = [
        {
            "source_id": source.id,
            "day": day_of(now),
            "code": code,
            "count": count,
            "first_at": now,
            "last_at": now,
        }
        for code, count in sorted(Counter(codes).items())
    ]
    bulk.add_to(Refusal, rows, key=("source_id", "day", "code"), latest=("last_at",), first=("first_at",))


def _columns(fields: SourceFields) -> dict[str, Any]:
    highest = HIGHEST_CEILING.get(fields.audience, "V3")
    if above(fields.verification_ceiling, highest):
        cause = _("this audience goes up to %(level)s") % {"level": highest}
        raise Invalid("verification_ceiling", cause, code="verification_not_allowed")
    if not fields.name.strip():
        raise Invalid("name", _("required"))
    return {
        **{field.name: getattr(fields, field.name) for field in msgspec.structs.fields(SourceFields)},
        "name": fields.name.strip(),
        "vendor": fields.vendor or "",
        "channel": fields.channel or "",
        "purposes": sorted(set(fields.purposes)),
        "trusted_action_ops": sorted(set(fields.trusted_action_ops)),
    }


def _check_keys_fit(source: Source, audience: str) -> None:
    for key in source.keys.filter(revoked_at=None):
        barred = [scope for scope in key.scopes if not may_hold(audience, scope)]
        if barred and key.status != "expired":
            cause = _("key %(key)s has the scope %(scope)s, which this audience cannot hold; revoke it first")
            raise Invalid("audience", cause % {"key": key.id, "scope": barred[0]})


def _save(source: Source) -> None:
    try:
        source.save()
    except IntegrityError:
        raise Conflict(_("This space already has a source with that name.")) from None
