from typing import Annotated, Literal

from django.urls import path
from msgspec import Meta, Struct

from apps.access.rules import Action
from apps.api.routing import ApiView, Caller, route
from apps.core.wire import Id
from apps.spaces.vocabulary import Verification, above


class ContextRequest(Struct):
    """Only what is read. The rest, the customer's last message included, is never decoded."""

    verification: Verification = "V0"
    conversation_id: Id | None = None
    task_id: Id | None = None
    include: (
        Annotated[list[Literal["state", "constraints", "coordination", "budget"]], Meta(max_length=4)] | None
    ) = None


class VerificationResult(Struct, omit_defaults=True):
    requested: str
    effective: str
    reason: str | None = None


class EmptyContext(Struct):
    verification: VerificationResult
    # With an etag, the SDK would record a read of a pack that never existed.
    version: str = ""
    etag: str = ""
    path: str = "t4"


class Context(ApiView):
    @route(Action.READ_CONTEXT)
    def post(self, caller: Caller, body: ContextRequest) -> EmptyContext:
        """An empty context: this server records turns and keeps no customer memory."""
        ceiling = caller.key.source.verification_ceiling
        if body.verification != "no_customer" and above(body.verification, ceiling):
            return EmptyContext(VerificationResult(body.verification, ceiling, "source_ceiling"))
        return EmptyContext(VerificationResult(body.verification, body.verification))


urlpatterns = [path("v1/context", Context.as_view())]
