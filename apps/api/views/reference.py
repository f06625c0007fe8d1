"""Serves the OpenAPI document as JSON and as a page. Both are public, since they hold no stored data."""

import re
from collections import defaultdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.html import escape
from django.utils.safestring import SafeString
from django.views.decorators.http import require_safe

from apps.api.responses import json_response


def _document() -> dict[str, Any]:
    # This is imported on first use, so that the generator takes no memory in a server that never needs it.
    from apps.api.openapi import document

    return document()


@require_safe
def openapi(request: HttpRequest) -> HttpResponse:
    return json_response(_document())


@require_safe
def reference(request: HttpRequest) -> HttpResponse:
    document, areas = _document(), defaultdict(list)
    for route, methods in document["paths"].items():
        for method, operation in methods.items():
            areas[operation["tags"][0]].append(_operation(route, method, operation))
    shapes = [
        {"name": name, "description": _with_code(schema.get("description", "")), "members": _members(schema)}
        for name, schema in document["components"]["schemas"].items()
    ]
    return render(request, "api/reference.html", {"areas": sorted(areas.items()), "shapes": shapes})


def _operation(route: str, method: str, operation: dict[str, Any]) -> dict[str, Any]:
    def json_of(part: dict[str, Any]) -> list[dict[str, str]]:
        return _type_of(next(iter(part["content"].values()))["schema"]) if "content" in part else []

    return operation | {
        "route": route,
        "summary": _with_code(operation.get("summary", "")),
        "description": _with_code(operation.get("description", "")),
        "method": method.upper(),
        "members": [
            parameter | {"type": _type_of(parameter["schema"])} for parameter in operation["parameters"]
        ],
        "body": json_of(operation.get("requestBody", {})),
        "answers": [(status, json_of(answer)) for status, answer in sorted(operation["responses"].items())],
    }


def _with_code(text: str) -> SafeString:
    """Turns a docstring into HTML in which whatever stood between backticks is code."""
    return SafeString(re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text)))


def _members(schema: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"name": name, "required": name in schema.get("required", ()), "type": _type_of(member)}
        for name, member in schema.get("properties", {"": schema}).items()
    ]


def _type_of(schema: dict[str, Any]) -> list[dict[str, str]]:
    """Describes a type as a list of pieces, each of which is text or a link to a named schema."""
    if "$ref" in schema:
        return [{"shape": schema["$ref"].rpartition("/")[2]}]
    if "anyOf" in schema:
        return [piece for option in schema["anyOf"] for piece in ({"text": "or"}, *_type_of(option))][1:]
    if "enum" in schema:
        return [{"text": " | ".join(map(str, schema["enum"]))}]
    if "items" in schema and isinstance(schema["items"], dict):
        return [{"text": "list of"}, *_type_of(schema["items"])]
    if isinstance(schema.get("additionalProperties"), dict):
        return [{"text": "map of"}, *_type_of(schema["additionalProperties"])]
    if "properties" in schema:
        members = schema["properties"].items()
        return [piece for name, member in members for piece in ({"text": f"{name}:"}, *_type_of(member))]
    return [{"text": schema.get("format") or schema.get("type", "any JSON")}]


urlpatterns = [
    path("v1/openapi.json", openapi, name="openapi"),
    path("api/", reference, name="api_reference"),
]
