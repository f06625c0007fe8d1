from uuid import UUID

from django.http import HttpResponse
from django.urls import path

from apps.access.rules import Action
from apps.api.responses import zip_response
from apps.api.routing import ApiView, Caller, route
from apps.conversations.selectors import anchor_of
from apps.core.errors import Invalid
from apps.core.wire import Id, Wire
from apps.evidence.cases.export import export_case


class CaseRequest(Wire):
    conversation_id: Id | None = None
    task_id: Id | None = None
    # The keyed hash of the conversation's id, as it appears in events and receipts.
    conversation_key: UUID | None = None


class CaseFiles(ApiView):
    @route(Action.EXPORT_CASE)
    def post(self, caller: Caller, body: CaseRequest) -> HttpResponse:
        """A signed ZIP file of one conversation or task, which `verify-case` checks offline."""
        anchor = anchor_of(caller.space, body.conversation_id, body.task_id)
        keys = [key for key in (*(anchor.keys if anchor else ()), body.conversation_key) if key]
        if len(keys) != 1:
            raise Invalid("body", "give exactly one of conversation_id, task_id and conversation_key")
        case = export_case(caller.space, keys[0], actor=caller.actor)
        return zip_response(case.name, case.data)


urlpatterns = [path("v1/case-files", CaseFiles.as_view())]
