from io import BytesIO
from uuid import UUID

from django.http import FileResponse
from django.urls import path

from apps.access.rules import Action
from apps.console.pages import POST, PageRequest, page
from apps.evidence.cases.export import export_case
from apps.spaces.models import Space


@page(Action.EXPORT_CASE, POST)
def case_file(request: PageRequest, space: Space, key: UUID) -> FileResponse:
    case = export_case(space, key, actor=request.person.actor)
    return FileResponse(BytesIO(case.data), as_attachment=True, filename=case.name)


urlpatterns = [path("s/<slug:space>/conversations/<uuid:key>/case-file/", case_file, name="case_file")]
