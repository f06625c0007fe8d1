"""What the routes of live traffic do with a key that this process has verified before."""

from typing import Any

from django.core.signals import request_started
from django.http import HttpRequest
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from apps.access.gate import KeyHolder, Principal
from apps.api.bodies import can_be_read_again
from apps.api.routing import ApiView, BearerAuthentication, Caller, credential_of
from apps.core.db.round_trips import Outdated, assuming
from apps.core.errors import Unauthenticated
from apps.operations.spool.draining import DATABASE_DOWN, drainer
from apps.operations.spool.recent_keys import recent_keys
from apps.spaces.models import Key

request_started.connect(drainer.resume)


class RecalledKeyHolder(KeyHolder):
    """The holder of a key that this process verified recently, but cannot check while the database is down."""


class RememberingAuthentication(BearerAuthentication):
    def authenticate(self, request: Request) -> tuple[Principal, Caller]:
        try:
            principal, caller = super().authenticate(request)
        except Unauthenticated:
            recent_keys.forget(credential_of(request._request))
            raise
        if isinstance(principal, KeyHolder):
            recent_keys.remember(principal.key)
        return principal, caller


class OutageAuthentication(RememberingAuthentication):
    """For the two routes that go on answering while the database is down."""

    def authenticate(self, request: Request) -> tuple[Principal, Caller]:
        try:
            return super().authenticate(request)
        except DATABASE_DOWN:
            if not (key := recent_keys.recall(credential_of(request._request))):
                raise
            return _as_caller(request, RecalledKeyHolder(key))


class _AssumedAuthentication(BaseAuthentication):
    def __init__(self, key: Key) -> None:
        self._key = key

    def authenticate(self, request: Request) -> tuple[Principal, Caller]:
        return _as_caller(request, KeyHolder(self._key))


def _as_caller(request: Request, holder: KeyHolder) -> tuple[Principal, Caller]:
    return holder, Caller(request._request, holder, holder.key.source.space)


class LiveView(ApiView):
    """A route that agents call during every turn, where reading the key first would be a third of the round trips.

    It starts with the key as it was last read, and reads it again together with its first query. If the key, its
    source or their space has changed, nothing is committed or answered, and the request starts over. So a
    revocation still applies at once. Requests share that key, and its handlers must not change it.
    """

    authentication_classes = [RememberingAuthentication]
    _assumed: Key | None = None

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        key = self._assumed = recent_keys.in_use(credential_of(request))
        if key and (reading := key.reading) and can_be_read_again(request):
            try:
                with assuming(reading):
                    return super().dispatch(request, *args, **kwargs)
            except Outdated:
                key.reading = None
        self._assumed = None
        return super().dispatch(request, *args, **kwargs)

    def get_authenticators(self) -> list[BaseAuthentication]:
        return [_AssumedAuthentication(self._assumed)] if self._assumed else super().get_authenticators()
