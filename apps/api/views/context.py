from datetime import date
from typing import Annotated, Literal
from uuid import UUID

from django.urls import path
from msgspec import UNSET, Meta, Struct, UnsetType

from apps.access.rules import Action
from apps.api.remembered_keys import LiveView
from apps.api.routing import ApiView, Caller, route
from apps.conversations.handles import Handle
from apps.conversations.selectors import anchor_of
from apps.core.wire import Id, Name
from apps.measurement.budget import Budget, PackCost, budget_of
from apps.measurement.costs import CostReport, cost_report
from apps.recall.grants import has_rules
from apps.recall.packs import PREAMBLE, Pack, View, read_pack
from apps.recall.release import Ask, Decision, Level, capped
from apps.spaces.vocabulary import Verification


class ContextRequest(Struct):
    """The members that this server uses. It never decodes the others, such as the customer's last message."""

    subject: Handle | None = None
    about: Handle | None = None
    view: View = "chat"
    verification: Verification = "V0"
    conversation_id: Id | None = None
    task_id: Id | None = None
    known_etag: str | None = None
    format: Literal["text", "json"] | None = None
    include: (
        Annotated[list[Literal["state", "constraints", "coordination", "budget"]], Meta(max_length=4)] | None
    ) = None


class PackSection(Struct):
    name: str
    label: str
    lines: list[str]
    layer: str = "volatile"


class PackStamp(Struct):
    etag: str
    version: str = ""


class PackAsData(Struct):
    view: str
    verification: str
    withheld: int
    preamble: str
    sections: list[PackSection]
    stamp: PackStamp
    spec: str = "context-pack.v1"


class ContextAnswer(Struct):
    verification: Level
    # The SDK would pin this in the turn's build, and one build would then look like two: with a pack and without.
    version: str = ""
    # It is empty when there is no pack. Given an etag, the SDK records that it read one.
    etag: str = ""
    path: str = "t4"
    text: str | UnsetType = UNSET
    not_modified: bool | UnsetType = UNSET
    withheld: int | UnsetType = UNSET
    about_unlinked: bool | UnsetType = UNSET
    pack: PackAsData | UnsetType = UNSET
    budget: Budget | UnsetType = UNSET


class UseQuery(Struct):
    """The SDK also sends `group_by`, `view` and `experiment_group`. They concern measurements that this
    server does not make, so we ignore them.
    """

    since: date | None = None
    until: date | None = None
    source_id: UUID | None = None
    channel: Name | None = None


class Context(LiveView):
    @route(Action.READ_CONTEXT)
    def post(self, caller: Caller, body: ContextRequest) -> ContextAnswer:
        """A pack of the customer's recent events that the policy releases to this source.

        With no rules it is empty. The `budget` of a conversation is counted from stored turns.
        """
        source = caller.key.source
        level = Level("no_customer", "no_customer")
        answer = ContextAnswer(
            level if body.verification == "no_customer" else capped(body.verification, source)
        )
        if "budget" in (body.include or ()):
            answer.budget = budget_of(source, body.conversation_id, body.task_id)
        if body.subject and has_rules(source):
            ask = Ask(
                source,
                body.subject,
                anchor_of(caller.space, body.conversation_id, body.task_id),
                body.verification,
            )
            decision, pack = read_pack(ask, body.view, body.known_etag, actor=caller.actor)
            answer.verification, answer.withheld = decision.level, decision.withheld
            answer.about_unlinked = body.about is not None
            if pack:
                _add_pack(answer, decision, pack, body)
        return answer


def _add_pack(answer: ContextAnswer, decision: Decision, pack: Pack, body: ContextRequest) -> None:
    answer.etag, answer.budget = pack.etag, answer.budget or Budget(counted=False)
    sections = pack.tokens_by_section
    answer.budget.pack = PackCost(sum(sections.values()), sections)
    if pack.etag == body.known_etag:
        answer.not_modified, answer.path = True, "not_modified"
        return
    answer.text = pack.text
    if body.format == "json":
        written = [PackSection(name, name.capitalize(), lines) for name, lines in pack.sections.items()]
        level = decision.level.effective
        answer.pack = PackAsData(body.view, level, decision.withheld, PREAMBLE, written, PackStamp(pack.etag))


class ContextUse(ApiView):
    @route(Action.READ_TOTALS)
    def get(self, caller: Caller, query: UseQuery) -> CostReport:
        """Cost, calls and tokens for a turn of each source and agent. The last 30 UTC days by default."""
        sources = caller.principal.sources(Action.READ_TOTALS, caller.space)
        return cost_report(
            caller.space, sources, query.since, query.until, source_id=query.source_id, channel=query.channel
        )


urlpatterns = [path("v1/context", Context.as_view()), path("v1/context-use", ContextUse.as_view())]
