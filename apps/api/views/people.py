from datetime import datetime
from typing import Annotated
from uuid import UUID

from django.urls import path
from msgspec import Meta, Struct, structs

from apps.access import selectors
from apps.access.bindings import Binding, bindings_of
from apps.access.models import User
from apps.access.rules import ROLE_DESCRIPTIONS, Action
from apps.access.services.invitations import invite
from apps.access.services.people import set_roles
from apps.api.responses import Reply, linked
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.api.views.projects import SpaceOut, space_out
from apps.core.links import public_url
from apps.core.paging import paginate
from apps.core.wire import Wire


class NewPerson(Wire):
    email: Annotated[str, Meta(min_length=3, max_length=320)]
    roles: list[Binding]


class NewRoles(Wire):
    roles: list[Binding]
    reason: str | None = None


class InvitationOut(Struct):
    token: str
    url: str
    expires_at: datetime


class PersonOut(Struct):
    user_id: UUID
    email: str
    active: bool
    roles: list[Binding]
    created_at: datetime
    password_set: bool
    deactivated_at: datetime | None
    last_login_at: datetime | None
    invitation: InvitationOut | None = None


class SpaceWithRoles(SpaceOut):
    roles: list[str]


class Me(Struct):
    user_id: UUID
    tenant_id: UUID
    email: str
    password_set: bool
    spaces: list[SpaceWithRoles]


class RoleOut(Struct):
    role: str
    description: str


def _people_out(users: list[User]) -> list[PersonOut]:
    bindings = bindings_of(users)
    return [
        PersonOut(
            user_id=user.id,
            email=user.email,
            active=user.is_active,
            roles=bindings[user.id],
            created_at=user.created_at,
            password_set=user.has_usable_password(),
            deactivated_at=user.deactivated_at,
            last_login_at=user.last_login,
        )
        for user in users
    ]


class People(ApiView):
    @route(Action.READ_PEOPLE)
    def get(self, caller: Caller, query: PageQuery) -> Reply[list[PersonOut]]:
        """Everyone, by e-mail address."""
        page = paginate(User.objects.all(), ("email",), query.cursor, query.limit)
        return linked(caller.request, _people_out(page.items), page.next_cursor)

    @route(Action.MANAGE_ORGANISATION, status=201)
    def post(self, caller: Caller, body: NewPerson) -> PersonOut:
        """Invite someone. Pass the link on: it is shown only here."""
        user, link = invite(body.email, body.roles, actor=caller.actor)
        [person] = _people_out([user])
        person.invitation = InvitationOut(link.token, public_url(caller.request) + link.path, link.expires_at)
        return person


class PersonRoles(ApiView):
    @route(Action.MANAGE_ORGANISATION)
    def put(self, caller: Caller, user_id: UUID, body: NewRoles) -> list[Binding]:
        """Replace all of a person's roles."""
        return set_roles(selectors.person(user_id), body.roles, reason=body.reason, actor=caller.actor)


class Myself(ApiView):
    @route(Action.ENTER)
    def get(self, caller: Caller) -> Me:
        """The caller, and their roles in each space."""
        person = caller.person
        spaces = [
            SpaceWithRoles(**structs.asdict(space_out(space)), roles=sorted(person.roles_in(space)))
            for space in person.spaces
        ]
        user = person.user
        return Me(
            user.id, caller.space.project.organisation_id, user.email, user.has_usable_password(), spaces
        )


class Roles(ApiView):
    @route(Action.ENTER)
    def get(self, caller: Caller) -> list[RoleOut]:
        """The six roles."""
        return [RoleOut(role, str(description)) for role, description in ROLE_DESCRIPTIONS.items()]


urlpatterns = [
    path("v1/users", People.as_view()),
    path("v1/users/me", Myself.as_view()),
    path("v1/users/<uuid:user_id>/roles", PersonRoles.as_view()),
    path("v1/roles", Roles.as_view()),
]
