import re
from collections.abc import Callable
from uuid import uuid4

from django.http import HttpRequest, HttpResponseBase

from apps.core.logs import current_request_id

Handler = Callable[[HttpRequest], HttpResponseBase]

_USABLE_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")


def request_id(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        sent = request.META.get("HTTP_X_REQUEST_ID", "")
        identifier = sent if _USABLE_ID.fullmatch(sent) else uuid4().hex
        current_request_id.set(identifier)
        response = get_response(request)
        response["X-Request-Id"] = identifier
        return response

    return middleware
