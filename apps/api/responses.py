from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import msgspec
from django.http import HttpRequest, HttpResponse
from django.utils.http import content_disposition_header

from apps.core.errors import Problem
from apps.core.logs import current_request_id

T = TypeVar("T")


@dataclass(frozen=True)
class Reply(Generic[T]):
    """Lets a handler answer with headers, or with a status other than its route's usual one."""

    value: T
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


class Listing(msgspec.Struct, Generic[T]):
    items: list[T]
    next_cursor: str | None


def json_response(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> HttpResponse:
    content = msgspec.json.encode(value)
    every = {"Content-Length": str(len(content)), "Cache-Control": "no-store", **(headers or {})}
    return HttpResponse(content, "application/json", status, headers=every)


def zip_response(name: str, data: bytes) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name), "Cache-Control": "no-store"}
    return HttpResponse(data, "application/zip", headers=headers)


def problem_response(problem: Problem) -> HttpResponse:
    body = {
        "type": "about:blank",
        "title": problem.code.replace("_", " "),
        "status": problem.status,
        "code": problem.code,
        "detail": problem.detail[:1000],
        "request_id": current_request_id.get(),
        **problem.members,
    }
    response = json_response(body, problem.status)
    response["Content-Type"] = "application/problem+json"
    if problem.retry_after:
        response["Retry-After"] = str(problem.retry_after)
    if problem.status == 401:
        response["WWW-Authenticate"] = "Bearer"
    return response


def linked(request: HttpRequest, items: list[T], next_cursor: str | None) -> Reply[list[T]]:
    """Answers with a plain array and names the next page in a `Link` header, as the protocol's admin routes
    do.
    """
    if not next_cursor:
        return Reply(items)
    query = request.GET.copy()
    query["cursor"] = next_cursor
    return Reply(items, headers={"Link": f'<{request.path}?{query.urlencode()}>; rel="next"'})
