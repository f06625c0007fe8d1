from datetime import datetime
from uuid import UUID

from django.urls import path
from msgspec import Struct

from apps.access.rules import Action
from apps.api.routing import ApiView, Caller, route
from apps.core.errors import NotFound
from apps.core.wire import Name, Wire
from apps.spaces.models import Project, Space
from apps.spaces.services.projects import DEFAULT_REGION, create_project


class NewProject(Wire):
    name: Name
    slug: Name
    region: Name = DEFAULT_REGION


class SpaceOut(Struct):
    space_id: UUID
    project_id: UUID
    environment: str
    slug: str
    region: str


class ProjectOut(Struct):
    project_id: UUID
    name: str
    slug: str
    region: str
    spaces: list[SpaceOut]


class TenantOut(Struct):
    tenant_id: UUID
    created_at: datetime
    name: str = "Organisation"
    slug: str = "organisation"
    mfa_required: bool = True


def space_out(space: Space) -> SpaceOut:
    return SpaceOut(space.id, space.project_id, space.environment, space.slug, space.project.region)


def _project_out(project: Project, spaces: list[Space]) -> ProjectOut:
    own = [space_out(space) for space in spaces if space.project_id == project.id]
    return ProjectOut(project.id, project.name, project.slug, project.region, own)


class Projects(ApiView):
    @route(Action.ENTER)
    def get(self, caller: Caller) -> list[ProjectOut]:
        """The projects and spaces where the caller holds a role, oldest first."""
        spaces = caller.person.spaces
        return [_project_out(project, spaces) for project in dict.fromkeys(space.project for space in spaces)]

    @route(Action.MANAGE_ORGANISATION, status=201)
    def post(self, caller: Caller, body: NewProject) -> ProjectOut:
        """Create a project with its sandbox and production spaces."""
        project = create_project(name=body.name, slug=body.slug, region=body.region, actor=caller.actor)
        return _project_out(project, list(project.spaces.order_by("-environment")))


class OneSpace(ApiView):
    @route(Action.ENTER)
    def get(self, caller: Caller, space_id: UUID) -> SpaceOut:
        """The space that the token names."""
        return space_out(caller.own_space(space_id))


class Tenant(ApiView):
    @route(Action.ENTER)
    def get(self, caller: Caller, tenant_id: UUID) -> TenantOut:
        """The installation's one organisation."""
        organisation = caller.space.project.organisation
        if tenant_id != organisation.id:
            raise NotFound("There is no such tenant.")
        return TenantOut(organisation.id, organisation.created_at)


urlpatterns = [
    path("v1/tenants/<uuid:tenant_id>", Tenant.as_view()),
    path("v1/projects", Projects.as_view()),
    path("v1/spaces/<uuid:space_id>", OneSpace.as_view()),
]
