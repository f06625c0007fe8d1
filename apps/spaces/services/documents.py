from uuid import UUID

from apps.core.db.locks import lock
from apps.spaces import documents
from apps.spaces.models import DocumentVersion, Space


def lock_documents(space_id: UUID) -> Space:
    """Locks the space's documents until the transaction ends, and returns the space read again."""
    lock(f"documents:{space_id}")
    return Space.objects.select_related("project").get(id=space_id)


def put_in_force(space: Space, document_type: str, document: object, diff_id: UUID) -> int:
    """Applies an approved diff's document and returns its version. `space` must come from `lock_documents`."""
    version = max((entry["version"] for entry in space.in_force.values()), default=0) + 1
    body = documents.as_json(document)
    stored = DocumentVersion.objects.create(
        space=space, type=document_type, version=version, body=body, diff_id=diff_id
    )
    entry = {"version": version, "body": body, "since": stored.created_at.timestamp()}
    in_force = {**space.in_force, document_type: entry}
    Space.objects.filter(id=space.id).update(in_force=in_force)
    return version
