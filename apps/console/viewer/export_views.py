from django.http import StreamingHttpResponse
from django.urls import path
from django.utils import timezone
from django.utils.http import content_disposition_header

from apps.access.rules import Action
from apps.console.pages import POST, PageRequest, page
from apps.console.viewer.filters import ListFilter
from apps.core import wire
from apps.measurement.turn_costs import costs_of_turns
from apps.spaces.models import Space
from apps.turns.queries.export import ExportFormat, export_turns

_MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl"}


@page(Action.READ_TURNS, POST)
def export(request: PageRequest, space: Space) -> StreamingHttpResponse:
    form: ExportFormat = wire.convert(request.POST.get("format"), ExportFormat, "format")  # type: ignore[arg-type]
    lines = export_turns(
        space, ListFilter(request.GET).wanted(), form, costs_of_turns, actor=request.person.actor
    )
    name = f"turns-{space.slug}-{timezone.now():%Y%m%dT%H%M%SZ}.{form}"
    return StreamingHttpResponse(
        lines,
        content_type=_MEDIA_TYPES[form],
        headers={"Content-Disposition": content_disposition_header(True, name)},
    )


urlpatterns = [path("s/<slug:space>/turns/-/export/", export, name="turns_export")]
