from django.urls import path

from apps.access.rules import Action
from apps.api.bodies import MIB, Limits
from apps.api.remembered_keys import LiveView, OutageAuthentication, RecalledKeyHolder
from apps.api.responses import Reply
from apps.api.routing import Caller, route
from apps.conversations.intake import BatchResult, take_batch
from apps.operations.spool.intake import take_or_spool
from apps.turns.ingest.intake import TurnsResult


class Turns(LiveView):
    authentication_classes = [OutageAuthentication]

    @route(Action.SEND_TURNS, feature="turns", limits=Limits(4 * MIB, 16 * MIB, "turn_too_large"))
    def post(self, caller: Caller, body: bytes) -> Reply[TurnsResult]:
        """Record up to 50 turns. They are committed before the answer; a 207 lists the refused ones."""
        result = take_or_spool(caller.key, body, verified=not isinstance(caller.principal, RecalledKeyHolder))
        return Reply(result, 207 if result.errors else 200)


class Batch(LiveView):
    @route(Action.SEND_EVENTS, feature="turns", limits=Limits(16 * MIB, 16 * MIB))
    def post(self, caller: Caller, body: bytes) -> Reply[BatchResult]:
        """Record up to 500 messages and other events. A 207 lists the refused ones."""
        result = take_batch(caller.key, body)
        return Reply(result, 207 if result.errors else 200)


urlpatterns = [path("v1/turns", Turns.as_view()), path("v1/batch", Batch.as_view())]
