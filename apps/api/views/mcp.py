"""The history tools over MCP's Streamable HTTP transport, with JSON answers and no sessions.

The `mcp` package's server needs an event loop and an ASGI application of its own. Without sessions or streams the
protocol is four JSON-RPC methods, so they are answered here, and any process can answer any request.
"""

from typing import Any, Literal

import msgspec
from django.http import HttpResponse
from django.urls import path
from msgspec import UNSET, Struct, UnsetType

from apps.access.rules import Action
from apps.api.responses import json_response
from apps.api.routing import ApiView, Caller, route
from apps.core.errors import Invalid, NotFound
from apps.recall import tokens
from apps.recall.navigation import require_navigation
from apps.recall.release import Ask
from apps.recall.tools import TOOLS, input_schema

# The newest comes first. A client of a later revision is refused, and then falls back to these.
REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS = -32600, -32601, -32602


class McpMessage(Struct):
    jsonrpc: Literal["2.0"]
    # A notification has no id, and a response has no method.
    id: int | str | UnsetType = UNSET
    method: str | None = None
    params: dict[str, Any] | None = None


class _Refusal(Exception):
    def __init__(self, code: int, message: str, status: int = 200) -> None:
        self.error, self.status = {"code": code, "message": message}, status


class Mcp(ApiView):
    @route(Action.NAVIGATE_HISTORY)
    def post(self, caller: Caller, body: McpMessage) -> HttpResponse:
        """Search, timeline and open as MCP tools. It also needs the header `Niadra-Subject-Token`."""
        require_navigation(caller.key.source)
        ask = tokens.ask_in(caller.request.headers.get(tokens.HEADER, ""), caller.key.source)
        if body.id is UNSET or body.method is None:
            return HttpResponse(status=202)
        try:
            return json_response({"jsonrpc": "2.0", "id": body.id, "result": _result(caller, ask, body)})
        except _Refusal as refusal:
            return json_response({"jsonrpc": "2.0", "id": body.id, "error": refusal.error}, refusal.status)


def _result(caller: Caller, ask: Ask, message: McpMessage) -> dict[str, Any]:
    params = message.params or {}
    if message.method == "initialize":
        asked = params.get("protocolVersion")
        return {
            "protocolVersion": asked if asked in REVISIONS else REVISIONS[0],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "niadra-console", "version": "1"},
        }
    if caller.request.headers.get("MCP-Protocol-Version", REVISIONS[-1]) not in REVISIONS:
        raise _Refusal(INVALID_REQUEST, f"This server speaks the revisions {', '.join(REVISIONS)}.", 400)
    if message.method == "ping":
        return {}
    if message.method == "tools/list":
        return {"tools": [_described(name) for name in TOOLS]}
    if message.method == "tools/call":
        return _call(caller, ask, params)
    raise _Refusal(METHOD_NOT_FOUND, "This server has only tools.")


def _described(name: str) -> dict[str, Any]:
    return {
        "name": name,
        "description": TOOLS[name].description,
        "inputSchema": input_schema(name),
        "annotations": {"readOnlyHint": True, "openWorldHint": False},
    }


def _call(caller: Caller, ask: Ask, params: dict[str, Any]) -> dict[str, Any]:
    if not (tool := TOOLS.get(str(params.get("name")))):
        raise _Refusal(INVALID_PARAMS, "There is no such tool.")
    try:
        answer = tool.call(ask, params.get("arguments") or {}, actor=caller.actor)
    except (Invalid, NotFound) as problem:
        # The protocol wants these in the result, where the model can read them and try again.
        return {"content": [{"type": "text", "text": problem.detail}], "isError": True}
    text = msgspec.json.encode(answer).decode()
    return {"content": [{"type": "text", "text": text}], "structuredContent": answer, "isError": False}


urlpatterns = [path("mcp", Mcp.as_view())]
