from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from django.urls import path
from msgspec import UNSET, Meta, Struct, UnsetType, structs

from apps.access import selectors
from apps.access.bindings import Binding, bindings_in
from apps.access.models import AccessRequest, PersonalToken, User
from apps.access.rules import ROLE_DESCRIPTIONS, Action
from apps.access.selectors import Standing, standing_of, standings_of
from apps.access.services import people, requests
from apps.access.services.invitations import Link, invite, invite_again
from apps.access.services.tokens import revoke_token
from apps.api.responses import Reply, linked
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.api.views.projects import SpaceOut, space_out
from apps.core.db.paging import paginate
from apps.core.links import public_url
from apps.core.wire import Wire


class RoleAsked(Binding):
    # Set on a role that is not yet in force, because it waits for this request. It is ignored when sent.
    request_id: UUID | UnsetType = UNSET


class NewServiceAccount(Wire):
    name: str
    roles: list[Binding]


class NewPerson(Wire):
    email: Annotated[str, Meta(min_length=3, max_length=320)]
    roles: list[Binding]
    # This is accepted and ignored. The protocol uses it only together with a password, and here nobody sets
    # another person's password.
    with_totp: bool = True


class Reason(Wire):
    reason: str


class NewRoles(Wire):
    roles: list[RoleAsked]
    reason: str | None = None


class InvitationOut(Struct):
    token: str
    url: str
    expires_at: datetime
    request_id: UUID | None


class PersonOut(Struct):
    user_id: UUID
    email: str
    active: bool
    service_account: bool
    roles: Sequence[Binding]
    created_at: datetime
    password_set: bool
    deactivated_at: datetime | None
    last_login_at: datetime | None
    sso: bool
    last_sso_login_at: datetime | None
    second_factor_confirmed_at: datetime | None
    recovery_codes_left: int
    invitation_expires_at: datetime | None
    pending_request_ids: list[UUID]
    invitation: InvitationOut | None = None
    # Set when what this call asked for waits for a second person.
    request_id: UUID | None = None


class SpaceWithRoles(SpaceOut):
    roles: list[str]


class Me(Struct):
    user_id: UUID
    tenant_id: UUID
    email: str
    password_set: bool
    sso: bool
    spaces: list[SpaceWithRoles]
    name: None = None


class SecondFactorOut(Struct):
    confirmed_at: datetime | None
    recovery_codes_left: int


class ResetOut(Struct):
    reset_id: UUID
    user_id: UUID
    reset_by: str
    reason: str
    at: datetime
    request_id: UUID | None


class ChangeOut(Struct):
    change_id: UUID
    kind: str
    at: datetime
    user_id: UUID
    actor_id: str
    actor_label: str
    reason: str | None
    detail: dict[str, Any]


class TokenOut(Struct):
    token_id: UUID
    space_id: UUID
    label: str | None
    status: str
    created_at: datetime
    expires_at: datetime


class RoleOut(Struct):
    role: str
    description: str


def _person_out(standing: Standing) -> PersonOut:
    user, identity = standing.user, standing.identity
    return PersonOut(
        user_id=user.id,
        email=user.email,
        active=user.is_active,
        service_account=user.is_service,
        roles=standing.bindings,
        created_at=user.created_at,
        password_set=user.has_usable_password(),
        deactivated_at=user.deactivated_at,
        last_login_at=user.last_login,
        sso=identity is not None,
        last_sso_login_at=identity.last_login_at if identity else None,
        second_factor_confirmed_at=standing.second_factor_at,
        recovery_codes_left=standing.recovery_codes_left,
        invitation_expires_at=standing.invitation_expires_at,
        pending_request_ids=[request.id for request in standing.requests],
    )


def _newcomer_out(user: User) -> PersonOut:
    standing = standing_of(user)
    roles = _with_those_that_wait(user, standing.bindings)
    request_id = standing.requests[0].id if standing.requests else None
    return structs.replace(_person_out(standing), roles=roles, request_id=request_id)


def _with_those_that_wait(user: User, in_force: list[Binding]) -> list[RoleAsked]:
    return [RoleAsked(*structs.astuple(binding)) for binding in in_force] + [
        RoleAsked(binding.role, binding.space_id, request_id=request.id)
        for request in requests.pending(subject=user, kind=requests.Kind.ROLES)
        for binding in bindings_in(request.roles)
    ]


def _invitation_out(caller: Caller, link: Link) -> InvitationOut:
    url = public_url(caller.request) + link.path
    return InvitationOut(link.token, url, link.expires_at, link.request.id if link.request else None)


def _token_out(token: PersonalToken) -> TokenOut:
    return TokenOut(
        token.id, token.space_id, token.label or None, token.status, token.created_at, token.expires_at
    )


class People(ApiView):
    @route(Action.READ_PEOPLE)
    def get(self, caller: Caller, query: PageQuery) -> Reply[list[PersonOut]]:
        """Everyone, by e-mail address."""
        page = paginate(User.objects.all(), ("email",), query.cursor, query.limit)
        return linked(caller.request, list(map(_person_out, standings_of(page.items))), page.next_cursor)

    @route(Action.MANAGE_ORGANISATION, status=201)
    def post(self, caller: Caller, body: NewPerson) -> PersonOut:
        """Invite someone. Pass the link on: it is shown only here."""
        user, link = invite(body.email, body.roles, actor=caller.actor)
        return structs.replace(_newcomer_out(user), invitation=_invitation_out(caller, link))


class ServiceAccounts(ApiView):
    @route(Action.MANAGE_ORGANISATION, status=201)
    def post(self, caller: Caller, body: NewServiceAccount) -> PersonOut:
        """Create an account that can propose settings and never approve them. Issue its token on its page."""
        return _newcomer_out(people.add_service_account(body.name, body.roles, actor=caller.actor))


class OnePerson(ApiView):
    @route(Action.READ_PEOPLE)
    def get(self, caller: Caller, user_id: UUID) -> PersonOut:
        """One person."""
        return _person_out(standing_of(selectors.person(user_id)))


class PersonRoles(ApiView):
    @route(Action.MANAGE_ORGANISATION)
    def put(self, caller: Caller, user_id: UUID, body: NewRoles) -> list[RoleAsked]:
        """Replace all of a person's roles. One that comes back with a `request_id` waits for a second person.

        The organisation always keeps one active admin.
        """
        user = selectors.person(user_id)
        wanted = [Binding(asked.role, asked.space_id, asked.source_ids) for asked in body.roles]
        return _with_those_that_wait(
            user, people.set_roles(user, wanted, reason=body.reason, actor=caller.actor)
        )


class Deactivate(ApiView):
    @route(Action.MANAGE_ORGANISATION)
    def post(self, caller: Caller, user_id: UUID, body: Reason) -> PersonOut:
        """End a person's access, with their sessions, tokens and links."""
        user = people.deactivate(selectors.person(user_id), reason=body.reason, actor=caller.actor)
        return _person_out(standing_of(user))


class Reactivate(ApiView):
    @route(Action.MANAGE_ORGANISATION)
    def post(self, caller: Caller, user_id: UUID, body: Reason) -> PersonOut:
        """Let a person sign in again. Their old sessions and tokens stay ended."""
        user = people.reactivate(selectors.person(user_id), reason=body.reason, actor=caller.actor)
        request = requests.pending(subject=user, kind=requests.Kind.REACTIVATION).first()
        return structs.replace(_person_out(standing_of(user)), request_id=request.id if request else None)


class SignOut(ApiView):
    @route(Action.MANAGE_ORGANISATION)
    def post(self, caller: Caller, user_id: UUID, body: Reason) -> PersonOut:
        """End a person's sessions and revoke their tokens. They can sign in again."""
        user = selectors.person(user_id)
        people.sign_out_everywhere(user, reason=body.reason, actor=caller.actor)
        return _person_out(standing_of(user))


class InviteAgain(ApiView):
    @route(Action.MANAGE_ORGANISATION, status=201)
    def post(self, caller: Caller, user_id: UUID) -> InvitationOut:
        """A new link that sets a person's password. It voids their older links."""
        return _invitation_out(caller, invite_again(selectors.person(user_id), actor=caller.actor))


class ResetSecondFactor(ApiView):
    @route(Action.MANAGE_ORGANISATION)
    def post(self, caller: Caller, user_id: UUID, body: Reason) -> ResetOut:
        """Remove a person's authenticator and recovery codes, and end their sessions."""
        reset = people.reset_second_factor(selectors.person(user_id), reason=body.reason, actor=caller.actor)
        if isinstance(reset, AccessRequest):
            return ResetOut(reset.id, user_id, str(reset.author_id), reset.reason, reset.created_at, reset.id)
        return ResetOut(reset.id, user_id, reset.actor_id, reset.reason, reset.at, None)


class History(ApiView):
    @route(Action.READ_PEOPLE)
    def get(self, caller: Caller, user_id: UUID, query: PageQuery) -> Reply[list[ChangeOut]]:
        """Each change to a person's access, newest first."""
        page = selectors.history_of(selectors.person(user_id), query.cursor, query.limit)
        changes = [
            ChangeOut(
                row.id,
                row.kind,
                row.at,
                user_id,
                row.actor_id,
                row.actor_label,
                row.reason or None,
                row.detail,
            )
            for row in page.items
        ]
        return linked(caller.request, changes, page.next_cursor)


class Myself(ApiView):
    @route(Action.ENTER)
    def get(self, caller: Caller) -> Me:
        """The caller, and their roles in each space."""
        person, user = caller.person, caller.person.user
        return Me(
            user_id=user.id,
            tenant_id=caller.space.project.organisation_id,
            email=user.email,
            password_set=user.has_usable_password(),
            sso=hasattr(user, "identity"),
            spaces=[
                SpaceWithRoles(**structs.asdict(space_out(space)), roles=sorted(person.roles_in(space)))
                for space in person.spaces
            ],
        )


class MySecondFactor(ApiView):
    @route(Action.ENTER)
    def get(self, caller: Caller) -> SecondFactorOut:
        """The state of the caller's second factor. It is changed only in the pages."""
        standing = standing_of(caller.person.user)
        return SecondFactorOut(standing.second_factor_at, standing.recovery_codes_left)


class MyTokens(ApiView):
    @route(Action.ENTER)
    def get(self, caller: Caller, query: PageQuery) -> Reply[list[TokenOut]]:
        """The caller's live tokens, newest first. A token cannot issue another."""
        tokens = selectors.live_tokens(caller.person.user)
        page = paginate(tokens, ("-created_at", "-id"), query.cursor, query.limit)
        return linked(caller.request, list(map(_token_out, page.items)), page.next_cursor)


class RevokeMyToken(ApiView):
    @route(Action.ENTER)
    def post(self, caller: Caller, token_id: UUID) -> TokenOut:
        """End one of the caller's tokens."""
        token = selectors.token_of(caller.person.user, token_id)
        revoke_token(token, actor=caller.actor)
        return _token_out(token)


class Roles(ApiView):
    @route(Action.ENTER)
    def get(self, caller: Caller) -> list[RoleOut]:
        """The six roles."""
        return [RoleOut(role, str(description)) for role, description in ROLE_DESCRIPTIONS.items()]


urlpatterns = [
    path("v1/users", People.as_view()),
    path("v1/users/me", Myself.as_view()),
    path("v1/users/me/second-factor", MySecondFactor.as_view()),
    path("v1/users/me/tokens", MyTokens.as_view()),
    path("v1/users/me/tokens/<uuid:token_id>/revoke", RevokeMyToken.as_view()),
    path("v1/users/<uuid:user_id>", OnePerson.as_view()),
    path("v1/users/<uuid:user_id>/roles", PersonRoles.as_view()),
    path("v1/users/<uuid:user_id>/deactivate", Deactivate.as_view()),
    path("v1/users/<uuid:user_id>/reactivate", Reactivate.as_view()),
    path("v1/users/<uuid:user_id>/sign-out", SignOut.as_view()),
    path("v1/users/<uuid:user_id>/invitation", InviteAgain.as_view()),
    path("v1/users/<uuid:user_id>/second-factor/reset", ResetSecondFactor.as_view()),
    path("v1/users/<uuid:user_id>/history", History.as_view()),
    path("v1/service-accounts", ServiceAccounts.as_view()),
    path("v1/roles", Roles.as_view()),
]
