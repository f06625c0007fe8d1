"""Copies a sandbox's settings into a document for the production space of the same project."""

from dataclasses import dataclass, field
from typing import Any

import msgspec
from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.approvals import policy
from apps.core.errors import Conflict
from apps.spaces.documents import as_json, parse
from apps.spaces.models import Space

# Webhooks and alerts are not copied, because a sandbox's receivers should never get production's events.
COPIED_TYPES = ("features", "recording", "policy", "measurement")


@dataclass(frozen=True)
class Copy:
    document: Any
    # The sandbox's sources that have their own mode, but no source of the same name in production.
    unmatched: list[str] = field(default_factory=list)


def _twin_of(person: Person, space: Space) -> Space | None:
    """The project's other space, if this person has a role there."""
    return next((s for s in person.spaces if s.project_id == space.project_id and s.id != space.id), None)


def copyable_types(person: Person, production: Space) -> list[str]:
    sandbox = _twin_of(person, production)
    if not (sandbox and production.is_production):
        return []
    allowed = set(policy.readable_types(person, sandbox)) & set(policy.writable_types(person, production))
    return [name for name in COPIED_TYPES if name in allowed]


def destination_of(person: Person, space: Space, document_type: str) -> Space | None:
    """The project's production space, if this person may copy this document there."""
    production = space if space.is_production else _twin_of(person, space)
    return production if production and document_type in copyable_types(person, production) else None


def copy_for(person: Person, production: Space, document_type: str) -> Copy:
    policy.require_writer(person, production, document_type)
    if not production.is_production:
        raise Conflict(_("A sandbox's settings are proposed in its production space, not in the sandbox."))
    if document_type not in COPIED_TYPES:
        raise Conflict(
            _("Webhooks and alerts are not copied: a sandbox's receivers should not get production's events.")
        )
    sandbox = Space.objects.get(project_id=production.project_id, environment=Space.Environment.SANDBOX)
    policy.require_reader(person, sandbox, document_type)
    if document_type == "recording":
        return _recording(sandbox, production)
    return Copy(sandbox.document(document_type))


def _recording(sandbox: Space, production: Space) -> Copy:
    """Copies the recording settings. Sources are matched by name, and one with no match keeps its own mode."""
    tried = {
        source.name: sandbox.recording.entry_of(source.id)
        for source in sandbox.sources.filter(revoked_at=None)
    }
    entries = []
    for source in production.sources.all():
        matched = source.name in tried and not source.revoked_at
        if entry := tried.pop(source.name) if matched else production.recording.entry_of(source.id):
            entries.append(msgspec.structs.replace(entry, source_id=source.id))
    document = parse("recording", as_json(msgspec.structs.replace(sandbox.recording, sources=entries)))
    return Copy(document, sorted(name for name, entry in tried.items() if entry))
