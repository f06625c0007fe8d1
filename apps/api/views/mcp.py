"""The history tools over MCP. We check the key and the subject token, and django-mcpz speaks the protocol."""

from functools import partial
from typing import Any

import msgspec
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django_mcpz.server import MCPServer, ToolError, public

from apps.access.rules import Action
from apps.api.routing import ApiView, Caller, route
from apps.core.errors import Invalid, NotFound
from apps.recall import tokens
from apps.recall.navigation import require_navigation
from apps.recall.tools import TOOLS, Tool, input_schema


class _AdmittedRequest(HttpRequest):
    """Carries the customer to the tools, and the body that the route has already read within its limits."""

    body = b""

    def __init__(self, caller: Caller, body: bytes) -> None:
        super().__init__()
        self.method, self.META, self.body = "POST", caller.request.META, body
        self.actor = caller.actor
        self.ask = tokens.ask_in(caller.request.headers.get(tokens.HEADER, ""), caller.key.source)


def _call(tool: Tool, request: _AdmittedRequest, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        return tool.call(request.ask, arguments, actor=request.actor)
    except (Invalid, NotFound) as problem:
        # The protocol wants these in the result, where the model can read them and try again.
        raise ToolError(problem.detail) from None


# It is public only in that it checks nobody itself. No address leads to it but the route below.
_server = MCPServer(name="niadra-console", version="1", auth=public)
for _name, _tool in TOOLS.items():
    _server.tool(
        name=_name,
        description=_tool.description,
        input_schema=input_schema(_name),
        read_only=True,
        open_world=False,
    )(partial(_call, _tool))


class Mcp(ApiView):
    @route(Action.NAVIGATE_HISTORY)
    def post(self, caller: Caller, body: dict[str, Any]) -> HttpResponse:
        """Search, timeline and open as MCP tools. It also needs the header `Niadra-Subject-Token`."""
        require_navigation(caller.key.source)
        return _server(_AdmittedRequest(caller, msgspec.json.encode(body)))


urlpatterns = [path("mcp", Mcp.as_view())]
