from datetime import datetime
from io import BytesIO
from typing import Annotated, Literal
from uuid import UUID

from django.http import FileResponse, HttpRequest, HttpResponseBase
from django.urls import path, reverse
from django.utils import translation
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from msgspec import Meta, Struct

from apps.access.rules import Action
from apps.api.responses import problem_response
from apps.api.routing import ApiView, Caller, route
from apps.audit.actors import system
from apps.conversations.handles import Handle
from apps.core.errors import Invalid, MethodNotAllowed, NotFound, Problem
from apps.core.links import public_link
from apps.core.wire import Id, Wire
from apps.privacy.exports import packages
from apps.privacy.targets import named_target
from apps.spaces.models import Space


class ExportRequest(Wire):
    handle: Handle | None = None
    profile_id: Id | None = None
    language: Annotated[
        Literal["en", "pt-br"] | None, Meta(description="Of the transcript. By default, `Accept-Language`.")
    ] = None


class ExportPackage(Struct):
    run_id: UUID
    profile_id: Annotated[
        UUID, Meta(description="The keyed hash of the handle. This server has no profiles.")
    ]
    download_url: Annotated[str, Meta(description="Needs no credential, so treat it as one.")]
    download_expires_at: datetime
    files: Annotated[dict[str, str], Meta(description="The SHA-256 of each file in the ZIP, in hex.")]
    sha256: Annotated[str, Meta(description="Of the ZIP file, in hex.")]
    counts: dict[str, int]


class Export(ApiView):
    @route(Action.HOLD_AND_ERASE, status=201, idempotency="optional")
    def post(self, caller: Caller, body: ExportRequest) -> ExportPackage:
        """One customer's own data, as a ZIP file behind a link that works for 24 hours."""
        space = caller.space
        if body.profile_id:
            raise Invalid("body.profile_id", "this server keeps no profiles. Name a handle.")
        if not body.handle:
            raise Invalid("body.handle", "required")
        target = named_target(space, body.handle, "body.handle")
        language = body.language or translation.get_language_from_request(caller.request)
        package = packages.make_package(space, target, language=language, actor=caller.actor)
        query = {"signature": packages.link_signature(space, package.id)}
        link = public_link(reverse("package_link", args=[package.id], query=query), caller.request)
        return ExportPackage(
            package.id, target.key, link, package.expires_at, package.files, package.sha256, package.counts
        )


@csrf_exempt
@never_cache
def package_link(request: HttpRequest, package_id: UUID) -> HttpResponseBase:
    """Whoever has the link has the package, so its receipt can name only the link."""
    try:
        if request.method != "GET":
            raise MethodNotAllowed("A package is downloaded with GET.")
        space = Space.objects.filter(packages__id=package_id).first()
        signature = request.GET.get("signature", "")
        if not (space and constant_time_compare(signature, packages.link_signature(space, package_id))):
            raise NotFound("This link has expired, or is not whole. Ask for another package.")
        file = packages.download(space, package_id, actor=system("download_link"))
    except Problem as problem:
        return problem_response(problem)
    return FileResponse(BytesIO(file.data), as_attachment=True, filename=file.name)


urlpatterns = [
    path("v1/export", Export.as_view()),
    path("v1/export/<uuid:package_id>/download", package_link, name="package_link"),
]
