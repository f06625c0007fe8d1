"""The work that all routes share: checking access, parsing the request, and rendering the answer or error.

The types of a handler's `body` and `query` parameters, and its return type, are its contract. Requests are
validated against it, and the OpenAPI document is built from it.
"""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any, Literal, get_type_hints
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from msgspec import Meta
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request
from rest_framework.views import APIView

from apps.access import gate
from apps.access.gate import KeyHolder, Person, Principal
from apps.access.rules import Action
from apps.api import idempotency
from apps.api.bodies import Limits, body_of
from apps.api.responses import Reply, json_response, problem_response
from apps.api.throttle import throttle
from apps.audit.actors import Actor
from apps.core import wire
from apps.core.errors import MethodNotAllowed, NotFound, Problem, Unauthenticated, Unavailable
from apps.spaces.documents import Feature
from apps.spaces.models import Key, Space
from apps.spaces.selectors import require_feature
from apps.spaces.services.sources import count_refusals

logger = logging.getLogger(__name__)

Limit = Annotated[int, Meta(ge=1, le=200)]
Cursor = Annotated[str, Meta(max_length=1000)]
# With "own", the header is required, and the handler stores the key with what it makes.
Idempotency = Literal["required", "optional", "own"]


class PageQuery(wire.Wire, kw_only=True):
    cursor: Cursor | None = None
    limit: Limit = 50


@dataclass(frozen=True)
class Caller:
    """An authenticated caller, and the space that their key or token is for."""

    request: HttpRequest
    principal: Principal
    space: Space

    @property
    def actor(self) -> Actor:
        return self.principal.actor

    @property
    def key(self) -> Key:
        assert isinstance(self.principal, KeyHolder), "this route's rule must be for keys only"
        return self.principal.key

    @property
    def person(self) -> Person:
        assert isinstance(self.principal, Person), "this route's rule must be for people only"
        return self.principal

    def own_space(self, space_id: UUID | None) -> Space:
        if space_id and space_id != self.space.id:
            raise NotFound("There is no such space for this credential.")
        return self.space


@dataclass(frozen=True)
class Contract:
    action: Action
    status: int
    feature: Feature | None
    idempotency: Idempotency | None
    limits: Limits
    # A body typed `bytes` reaches the handler undecoded.
    body: Any
    query: Any
    returns: Any


def route(
    action: Action,
    *,
    status: int = 200,
    feature: Feature | None = None,
    idempotency: Idempotency | None = None,
    limits: Limits = Limits(),  # noqa: B008 - it is frozen
) -> Callable[[Callable[..., Any]], Callable[..., HttpResponse]]:
    def decorate(handler: Callable[..., Any]) -> Callable[..., HttpResponse]:
        hints = get_type_hints(handler, include_extras=True)
        contract = Contract(
            action,
            status,
            feature,
            idempotency,
            limits,
            hints.get("body"),
            hints.get("query"),
            hints["return"],
        )

        @wraps(handler)
        def method(view: APIView, request: Request, **path: Any) -> HttpResponse:
            caller: Caller = request.auth  # type: ignore[assignment]
            return _serve(contract, caller, lambda **parsed: handler(view, caller, **path, **parsed))

        method.contract = contract  # type: ignore[attr-defined]
        return method

    return decorate


def _serve(contract: Contract, caller: Caller, handler: Callable[..., Any]) -> HttpResponse:
    request = caller.request
    with ExitStack() as stack:
        try:
            caller.principal.require(contract.action, caller.space)
            # The SDK's profile is exempt from the rate limit, because an SDK that gets no profile sends full
            # values.
            if contract.action is not Action.IDENTIFY_KEY:
                throttle.admit(caller.actor.id, contract.action.name)
            if contract.feature:
                require_feature(caller.space, contract.feature)
            data = stack.enter_context(body_of(request, contract.limits)) if contract.body else b""
        except Problem as problem:
            _count_if_sending(contract, caller, problem)
            raise

        parsed = {}
        if contract.query:
            parsed["query"] = wire.convert(request.GET.dict(), contract.query, "query", strict=False)
        if contract.body:
            parsed["body"] = (
                data if contract.body is bytes else wire.decode(data or b"{}", contract.body, "body")
            )

        def answer() -> HttpResponse:
            return _render(handler(**parsed), contract.status)

        if contract.idempotency == "required" or (
            contract.idempotency == "optional" and request.headers.get(idempotency.HEADER)
        ):
            asked = f"{caller.actor.id} {request.method} {request.path} {data.decode('latin-1')}"
            return idempotency.once(caller.space, idempotency.key_of(request), asked, answer)
        return answer()


def _count_if_sending(contract: Contract, caller: Caller, problem: Problem) -> None:
    """Counts the refusal of a whole batch, so that it shows on the source's page like a refused item."""
    if contract.action in (Action.SEND_TURNS, Action.SEND_EVENTS) and isinstance(caller.principal, KeyHolder):
        code = "recording_off" if isinstance(problem, NotFound) else problem.code
        count_refusals(caller.key.source, [code])


def _render(result: Any, status: int) -> HttpResponse:
    if isinstance(result, HttpResponse):
        return result
    if isinstance(result, Reply):
        return json_response(result.value, result.status or status, result.headers)
    return json_response(result, status)


def credential_of(request: HttpRequest) -> str:
    scheme, _, credential = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")
    return credential.strip() if scheme.lower() == "bearer" else ""


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[Principal, Caller]:
        if not (credential := credential_of(request._request)):
            raise Unauthenticated("Send `Authorization: Bearer` with a source key or a personal token.")
        principal, space = gate.authenticate(credential)
        return principal, Caller(request._request, principal, space)


class ApiView(APIView):
    authentication_classes = [BearerAuthentication]
    # `route` does the work of these three, for the rule, body and answer that its handler declares.
    permission_classes = []
    parser_classes = []
    renderer_classes = []
    http_method_names = ["get", "post", "put", "patch", "delete"]

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        """There is nothing to negotiate, because each route answers in one format whatever `Accept` says."""
        self.perform_authentication(request)

    def finalize_response(self, request: Request, response: Any, *args: Any, **kwargs: Any) -> Any:
        # These two refer back to the request, which would keep all its objects until a garbage collection.
        request.parser_context, request.auth = {}, None
        return super().finalize_response(request, response, *args, **kwargs)

    def handle_exception(self, exc: Exception) -> HttpResponse:  # type: ignore[override]
        if isinstance(exc, exceptions.MethodNotAllowed):
            exc = MethodNotAllowed("See the `Allow` header.")
        if not isinstance(exc, Problem):
            # The SDK retries a 503 and keeps its batch.
            logger.error("A request failed.", exc_info=exc)
            exc = Unavailable("The server could not finish this request. Try again.", retry_after=2)
        return problem_response(exc)
