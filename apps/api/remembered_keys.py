"""Authentication for the two routes that go on answering while the database is down."""

from django.core.signals import request_started
from rest_framework.request import Request

from apps.access.gate import KeyHolder, Principal
from apps.api.routing import BearerAuthentication, Caller
from apps.core.errors import Unauthenticated
from apps.operations.spool.draining import DATABASE_DOWN, drainer
from apps.operations.spool.recent_keys import recent_keys

request_started.connect(drainer.resume)


class RecalledKeyHolder(KeyHolder):
    """The holder of a key that this process verified recently, but cannot check while the database is down."""


class OutageAuthentication(BearerAuthentication):
    def authenticate(self, request: Request) -> tuple[Principal, Caller]:
        credential = request.META.get("HTTP_AUTHORIZATION", "").partition(" ")[2].strip()
        try:
            principal, caller = super().authenticate(request)
            if isinstance(principal, KeyHolder):
                recent_keys.remember(principal.key)
        except Unauthenticated:
            recent_keys.forget(credential)
            raise
        except DATABASE_DOWN:
            if not (key := recent_keys.recall(credential)):
                raise
            principal = RecalledKeyHolder(key)
            caller = Caller(request._request, principal, key.source.space)
        return principal, caller
