"""The routes on which the SDK asks whether a customer may be contacted.

This server holds no opt-outs and does not remember which effects have happened. It cannot leave these routes
to the usual 404, because the SDK takes that to mean that nothing forbids the contact.
"""

from typing import Literal
from uuid import UUID, uuid4

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from msgspec import Struct

from apps.access.rules import Action
from apps.api.responses import problem_response
from apps.api.routing import ApiView, Caller, route
from apps.core.errors import Conflict

# The SDK lets these contacts go when it has no list of opt-outs, and holds back every other purpose.
_UNCHECKED_PURPOSES = ("transactional", "service")


class CheckRequest(Struct):
    """The members that this server uses. It never decodes the others, such as the customer's handle."""

    purpose: str
    direction: Literal["inbound", "outbound"] = "outbound"
    effect_key: str | None = None


class CheckResult(Struct):
    decision: Literal["allow", "defer"]
    decision_id: UUID
    reasons: list[str]
    valid_for_s: int = 0


class Check(ApiView):
    @route(Action.IDENTIFY_KEY)
    def post(self, caller: Caller, body: CheckRequest) -> CheckResult:
        """Defers whatever depends on opt-outs or on an `effect_key`, because this server keeps neither."""
        if body.effect_key is None and (body.direction == "inbound" or body.purpose in _UNCHECKED_PURPOSES):
            return CheckResult("allow", uuid4(), ["unchecked"])
        return CheckResult("defer", uuid4(), ["unavailable"])


@csrf_exempt
def no_suppression_list(request: HttpRequest) -> HttpResponse:
    """The SDK does not retry a 409, and reads it as a list that it could not get, not as an empty one."""
    detail = "This server holds no opt-outs. Check them in the system that does."
    return problem_response(Conflict(detail, code="no_suppression_list"))


urlpatterns = [
    path("v1/coordination/check", Check.as_view()),
    path("v1/suppressions", no_suppression_list),
    path("v1/suppressions/salt", no_suppression_list),
]
