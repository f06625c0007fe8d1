from uuid import UUID

from django.urls import path

from apps.access.rules import Action
from apps.api.routing import ApiView, Caller, route
from apps.approvals.proposed_policy import policy_under
from apps.conversations.handles import Handle
from apps.conversations.selectors import anchor_of
from apps.core.errors import Invalid
from apps.core.wire import Id, Name, Wire
from apps.recall.packs import View
from apps.recall.release import Ask
from apps.recall.simulation import Simulation, imagined_reader, simulate
from apps.spaces.models import Source, Space
from apps.spaces.selectors import source_in
from apps.spaces.vocabulary import Audience, Verification


class SimulationRequest(Wire):
    """The reader is `source_id`, or else an imagined source with `audience`, `purpose` and `vendor`."""

    subject: Handle
    space_id: UUID | None = None
    source_id: UUID | None = None
    audience: Audience | None = None
    purpose: Name | None = None
    vendor: Name | None = None
    verification: Verification = "V0"
    conversation_id: Id | None = None
    task_id: Id | None = None
    view: View = "chat"
    diff_id: UUID | None = None


class Simulate(ApiView):
    @route(Action.SIMULATE_POLICY)
    def post(self, caller: Caller, body: SimulationRequest) -> Simulation:
        """What a reader would see of one customer, item by item, under the policy in force or a pending diff."""
        space = caller.own_space(body.space_id)
        policy = policy_under(caller.person, space, body.diff_id)
        purposes = sorted({rule.purpose for rule in policy.rules})
        place = anchor_of(space, body.conversation_id, body.task_id)
        ask = Ask(_reader(space, body, purposes), body.subject, place, body.verification)
        return simulate(ask, policy, body.view, diff_id=body.diff_id, actor=caller.actor)


def _reader(space: Space, body: SimulationRequest, every_purpose: list[str]) -> Source:
    if body.source_id:
        if body.audience or body.purpose or body.vendor:
            raise Invalid(
                "body.source_id", "a source has its own audience, purposes and vendor, so send none"
            )
        return source_in(space, body.source_id)
    if not (body.audience or body.purpose):
        raise Invalid("body.source_id", "required without an audience or a purpose")
    purposes = [body.purpose] if body.purpose else every_purpose
    return imagined_reader(space, body.audience or "customer_agent", purposes, body.vendor or "")


urlpatterns = [path("v1/policy/simulate", Simulate.as_view())]
