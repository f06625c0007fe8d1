from argparse import ArgumentParser
from typing import Any
from uuid import UUID

from django.core.management import CommandError

from apps.access.models import AccessRequest
from apps.access.request_summaries import summary_of
from apps.access.services import decisions, requests
from apps.audit.actors import operator
from apps.operations.management.base import ConsoleCommand

_STATUSES = {"apply": AccessRequest.Status.APPLIED, "reject": AccessRequest.Status.REJECTED}


class Command(ConsoleCommand):
    help = "List the requests that wait for a second person, or apply or reject one without them."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("act", nargs="?", choices=_STATUSES)
        parser.add_argument("request_id", nargs="?", type=UUID, metavar="ID")
        parser.add_argument("--reason", default="", help="why it cannot wait for a second person")

    def handle(self, *, act: str | None, request_id: UUID | None, reason: str, **_: Any) -> str:
        if not act:
            return "\n".join(map(_line, requests.pending())) or "No request is pending."
        if not (request := AccessRequest.objects.filter(id=request_id).first() if request_id else None):
            raise CommandError("Name a request by its id. `requests` alone lists those that are pending.")
        if not reason:
            raise CommandError("Say why with --reason. It goes into the receipt.")
        request = decisions.decide_as_operator(request, _STATUSES[act], reason=reason, actor=operator())
        receipts = (f"Receipt {one.receipt_id} in {one.space.slug}" for one in request.consents.all())
        return "\n".join([f"The request is {request.status}.", *receipts])


def _line(request: AccessRequest) -> str:
    notes = [f"by {request.author}"]
    if request.applies_at:
        notes.append(f"applies on {request.applies_at:%Y-%m-%d %H:%M} UTC")
    if request.objected_at:
        notes.append(f"{request.subject} has objected")
    return f"{request.id}  {summary_of(request)} ({'; '.join(notes)})"
