"""The OpenAPI document, made from the same contracts that the routes enforce."""

import inspect
import re
from functools import cache
from typing import Any, get_args, get_origin

import msgspec
from django.http import HttpResponse
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ComponentRegistry, ResolvedComponent

from apps.access.rules import RULES
from apps.api import idempotency
from apps.api.responses import Reply
from apps.api.routing import Contract
from apps.conversations.intake import MAX_ITEMS
from apps.conversations.items import BatchItem
from apps.turns.ingest.intake import MAX_TURNS
from apps.turns.records.record import TurnRecord

Json = dict[str, Any]

_COMPONENT = "#/components/schemas/"
# These routes decode their batch item by item, so their annotations do not describe the body. Each entry
# gives the member that holds the list, the type of an item and the most items allowed.
_BATCHES = {"/v1/turns": ("turns", TurnRecord, MAX_TURNS), "/v1/batch": ("items", BatchItem, MAX_ITEMS)}


class ProblemDetails(msgspec.Struct):
    """RFC 9457. Branch on `code`; `detail` names fields and never quotes a value."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    request_id: str


@cache
def document() -> Json:
    return SchemaGenerator().get_schema(public=True)


class ContractSchema(AutoSchema):
    def get_operation(
        self, path: str, path_regex: str, path_prefix: str, method: str, registry: ComponentRegistry
    ) -> Json:
        self.path, self.path_regex, self.path_prefix, self.method, self.registry = (
            path, path_regex, path_prefix, method, registry
        )  # fmt: skip
        view: Any = self.view
        handler = getattr(view, method.lower())
        contract: Contract = handler.contract
        summary, _, details = " ".join(inspect.cleandoc(handler.__doc__ or "").split()).partition(". ")
        operation = {
            "operationId": "_".join([method.lower(), *re.findall(r"\w+", path.removeprefix("/v1"))]),
            "tags": [type(view).__module__.rpartition(".")[2].replace("_", " ")],
            "summary": summary.removesuffix("."),
            "description": f"{details} {_who_may(contract)}".strip(),
            "security": [{"bearer": []}],
            "parameters": [*self._path_parameters(), *self._query_parameters(contract), *_headers(contract)],
            "responses": self._responses(contract),
        }
        if contract.body:
            operation["requestBody"] = {"required": True, "content": self._body(contract)}
        return operation

    def _path_parameters(self) -> list[Json]:
        kinds = {name: kind for kind, name in re.findall(r"<(\w+):(\w+)>", self.path_regex)}
        schemas = {"uuid": {"type": "string", "format": "uuid"}, "int": {"type": "integer", "minimum": 0}}
        return [
            {
                "name": name,
                "in": "path",
                "required": True,
                "schema": schemas.get(kinds.get(name, ""), {"type": "string"}),
            }
            for name in re.findall(r"{(\w+)}", self.path)
        ]

    def _query_parameters(self, contract: Contract) -> list[Json]:
        return [
            {
                "name": field.encode_name,
                "in": "query",
                "required": field.required,
                "schema": self._schema(field.type),
            }
            for field in (msgspec.structs.fields(contract.query) if contract.query else ())
        ]

    def _body(self, contract: Contract) -> Json:
        if contract.body is not bytes:
            return {"application/json": {"schema": self._schema(contract.body)}}
        if self.path not in _BATCHES:
            return {"application/json": {"schema": {"type": "object"}}, "application/x-protobuf": {}}
        member, item, most = _BATCHES[self.path]
        items = {"type": "array", "items": self._schema(item), "minItems": 1, "maxItems": most}
        return {
            "application/json": {
                "schema": {"type": "object", "required": [member], "properties": {member: items}}
            }
        }

    def _responses(self, contract: Contract) -> Json:
        returns = get_args(contract.returns)[0] if get_origin(contract.returns) is Reply else contract.returns
        done: Json = {"description": "Done."}
        if not (inspect.isclass(returns) and issubclass(returns, HttpResponse)):
            done["content"] = {"application/json": {"schema": self._schema(returns)}}
        problem = {"application/problem+json": {"schema": self._schema(ProblemDetails)}}
        responses = {str(contract.status): done, "default": {"description": "Refused.", "content": problem}}
        if self.path in _BATCHES:
            responses["207"] = done | {"description": "Some items were refused; the others are stored."}
        return responses

    def _schema(self, kind: Any) -> Json:
        """Returns the JSON schema of a type, and registers the components that it refers to."""
        (schema,), components = msgspec.json.schema_components([kind], ref_template=_COMPONENT + "{name}")
        renamed = {
            name: _component_name(self.registry, name, component) for name, component in components.items()
        }
        for name, component in components.items():
            component = _with_references(component, renamed)
            self.registry.register_on_missing(
                ResolvedComponent(renamed[name], "schemas", component, renamed[name])
            )
        return _with_references(schema, renamed)


def _component_name(registry: ComponentRegistry, name: str, component: Json) -> str:
    """Returns a unique name for a component. If two different structs share a name, the second is numbered."""
    name, members = re.sub(r"[^\w.-]", "_", name), list(component.get("properties", ()))
    for number in range(1, 100):
        candidate = name if number == 1 else f"{name}{number}"
        known = registry._components.get((candidate, "schemas"))
        if not known or list((known.schema or {}).get("properties", ())) == members:
            return candidate
    raise AssertionError(name)


def _with_references(schema: Any, renamed: dict[str, str]) -> Any:
    if isinstance(schema, dict):
        return {key: _with_references(value, renamed) for key, value in schema.items()}
    if isinstance(schema, list):
        return [_with_references(value, renamed) for value in schema]
    if isinstance(schema, str) and schema.startswith(_COMPONENT):
        return _COMPONENT + renamed[schema.removeprefix(_COMPONENT)]
    return schema


def _headers(contract: Contract) -> list[Json]:
    if not contract.idempotency:
        return []
    schema = {"type": "string", "minLength": 1, "maxLength": 256}
    required = contract.idempotency != "optional"
    return [{"name": idempotency.HEADER, "in": "header", "required": required, "schema": schema}]


def _who_may(contract: Contract) -> str:
    rule = RULES[contract.action]
    parts = []
    if rule.roles:
        where = " on the whole organisation" if rule.organisation_wide else ""
        sandbox = f" (in a sandbox also {', '.join(rule.sandbox_roles)})" if rule.sandbox_roles else ""
        parts.append(f"Roles{where}: {', '.join(sorted(rule.roles))}{sandbox}.")
    if rule.scopes:
        parts.append(
            f"Key scopes: {' or '.join(' with '.join(sorted(needed)) or 'any' for needed in rule.scopes)}."
        )
    if contract.feature:
        parts.append(f"404 while the feature {contract.feature} is off.")
    return " ".join(parts)
