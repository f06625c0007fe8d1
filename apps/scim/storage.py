"""Connects scim2-server, which speaks the protocol, to our people and groups."""

from typing import Any
from uuid import UUID

from django.db.models import Q
from scim2_models import NotFoundException, Resource, ResourceType, ScimFilter, SearchRequest
from scim2_models.path import CompareOperator, Comparison
from scim2_server.storage import ScimStorage, SearchPage

from apps.scim import groups, people

_KINDS: dict[str | None, Any] = {"User": people, "Group": groups}
_NAME_ATTRIBUTES = {people: "username", groups: "displayname"}


class Storage(ScimStorage):
    def get(self, resource_type: ResourceType, resource_id: str, **_: Any) -> Resource[Any]:
        kind = _KINDS[resource_type.name]
        return kind.as_resources([_row(kind, resource_id)])[0]

    def search(
        self, resource_types: list[ResourceType], search_request: SearchRequest[Any], **_: Any
    ) -> SearchPage:
        start, count = search_request.start_index_0 or 0, search_request.count or 0
        total, found = 0, list[Resource[Any]]()
        for resource_type in resource_types:
            kind, wanted = _KINDS[resource_type.name], search_request.filter
            if wanted:
                candidates = kind.as_resources(kind.rows().filter(_narrowing(kind, wanted)))
                matches = [resource for resource in candidates if wanted.match(resource)]
            size = len(matches) if wanted else kind.rows().count()
            first = min(max(start - total, 0), size)
            page = slice(first, first + count - len(found))
            found += matches[page] if wanted else kind.as_resources(kind.rows()[page])
            total += size
        return SearchPage(total, found)

    def create(self, resource_type: ResourceType, resource: Resource[Any]) -> Resource[Any]:
        return self.get(resource_type, str(_KINDS[resource_type.name].create(resource).id))

    def update(self, resource_type: ResourceType, resource: Resource[Any], **_: Any) -> Resource[Any]:
        kind = _KINDS[resource_type.name]
        return self.get(resource_type, str(kind.update(_row(kind, resource.id), resource).id))

    def delete(self, resource_type: ResourceType, resource_id: str, **_: Any) -> None:
        kind = _KINDS[resource_type.name]
        kind.delete(_row(kind, resource_id))


def _row(kind: Any, resource_id: str | None) -> Any:
    try:
        row = kind.rows().filter(id=UUID(resource_id)).first()
    except ValueError:
        row = None
    if not row:
        raise NotFoundException(detail="There is no such resource.")
    return row


def _narrowing(kind: Any, wanted: ScimFilter[Any]) -> Q:
    """Providers look each person up by name or external id, so those filters do not read every row."""
    node = wanted.ast
    if not (isinstance(node, Comparison) and node.op == CompareOperator.eq):
        return Q()
    if isinstance(node.value, str) and node.value.isprintable():
        attribute = str(node.attr_path).lower()
        if attribute == _NAME_ATTRIBUTES[kind]:
            return kind.named(node.value)
        if attribute == "externalid":
            return kind.with_external_id(node.value)
    return Q()
