"""SCIM 2, for the identity provider. Its token comes from the operator, so no console admin can act as it."""

import logging
from http import HTTPStatus

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import re_path
from django.utils.crypto import constant_time_compare

from apps.api.bodies import MIB, Limits, body_of
from apps.api.responses import json_response
from apps.core.errors import Invalid, NotFound, Problem, Unauthenticated, Unavailable
from apps.core.links import public_url

logger = logging.getLogger(__name__)

MEDIA_TYPE = "application/scim+json"
# Okta sends a group's whole list of members, at about 100 bytes each.
LIMITS = Limits(sent=4 * MIB, decoded=4 * MIB)


def scim(request: HttpRequest, path: str = "") -> HttpResponse:
    try:
        _authenticate(request)
        with body_of(request, LIMITS) as body:
            return _answer(request, path, body)
    except Problem as problem:
        return _refusal(problem)
    except Exception:
        logger.exception("A SCIM request failed.")
        return _refusal(Unavailable("The server could not finish this request. Try again.", retry_after=2))


def _authenticate(request: HttpRequest) -> None:
    if not settings.SCIM_TOKENS:
        raise NotFound("Set NIADRA_SCIM_TOKEN on the server to turn SCIM on.")
    scheme, _, sent = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not any(
        constant_time_compare(sent.strip(), one) for one in settings.SCIM_TOKENS
    ):
        raise Unauthenticated("Send `Authorization: Bearer` with the value of NIADRA_SCIM_TOKEN.")


def _answer(request: HttpRequest, path: str, body: bytes) -> HttpResponse:
    # These take about a second to import, which no command should pay for.
    from scim2_server.requests import ScimRequest

    from apps.scim.server import answer

    base_url = f"{public_url(request)}/scim/v2"
    query = {name: request.GET[name] for name in request.GET}
    answered = answer(ScimRequest(request.method or "", base_url, path, query, request.headers, body))
    if answered.body is None:
        return HttpResponse(status=answered.status, headers=answered.headers)
    return _scim_response(answered.body, answered.status, answered.headers)


def _refusal(problem: Problem) -> HttpResponse:
    status = HTTPStatus.BAD_REQUEST.value if isinstance(problem, Invalid) else problem.status
    body = {
        "schemas": ["urn:ietf:params:scim:api:messages:2.0:Error"],
        "status": str(status),
        "detail": problem.detail,
    }
    headers = {"WWW-Authenticate": "Bearer"} if isinstance(problem, Unauthenticated) else {}
    if problem.retry_after:
        headers["Retry-After"] = str(problem.retry_after)
    return _scim_response(body, status, headers)


def _scim_response(body: object, status: int, headers: dict[str, str]) -> HttpResponse:
    response = json_response(body, status)
    for name, value in {**headers, "Content-Type": MEDIA_TYPE}.items():
        response[name] = value
    return response


urlpatterns = [re_path(r"^scim/v2(?P<path>/.*)?$", scim)]
