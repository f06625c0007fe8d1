from datetime import date
from typing import Annotated, Literal
from uuid import UUID

from django.urls import path
from msgspec import UNSET, Meta, Struct, UnsetType

from apps.access.rules import Action
from apps.api.routing import ApiView, Caller, route
from apps.core.wire import Id, Name
from apps.measurement.budget import Budget, budget_of
from apps.measurement.costs import CostReport, cost_report
from apps.spaces.vocabulary import Verification, above


class ContextRequest(Struct):
    """The members that this server uses. It never decodes the others, such as the customer's last message."""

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
    # These stay empty. Given an etag, the SDK would record that it read a context pack, and there is none.
    version: str = ""
    etag: str = ""
    path: str = "t4"
    budget: Budget | UnsetType = UNSET


class UseQuery(Struct):
    """The SDK also sends `group_by`, `view` and `experiment_group`. They concern customer memory, so we
    ignore them.
    """

    since: date | None = None
    until: date | None = None
    source_id: UUID | None = None
    channel: Name | None = None


class Context(ApiView):
    @route(Action.READ_CONTEXT)
    def post(self, caller: Caller, body: ContextRequest) -> EmptyContext:
        """An empty context: this server keeps no customer memory. `budget` is counted from stored turns."""
        source = caller.key.source
        context = EmptyContext(VerificationResult(body.verification, body.verification))
        if body.verification != "no_customer" and above(body.verification, source.verification_ceiling):
            context.verification = VerificationResult(
                body.verification, source.verification_ceiling, "source_ceiling"
            )
        if "budget" in (body.include or ()):
            context.budget = budget_of(source, body.conversation_id, body.task_id)
        return context


class ContextUse(ApiView):
    @route(Action.READ_TOTALS)
    def get(self, caller: Caller, query: UseQuery) -> CostReport:
        """Cost, calls and tokens for a turn of each source and agent. The last 30 UTC days by default."""
        sources = caller.principal.sources(Action.READ_TOTALS, caller.space)
        return cost_report(
            caller.space, sources, query.since, query.until, source_id=query.source_id, channel=query.channel
        )


urlpatterns = [path("v1/context", Context.as_view()), path("v1/context-use", ContextUse.as_view())]
