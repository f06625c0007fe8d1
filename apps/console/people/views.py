"""Everyone in the organisation, and what an admin can do to their access."""

from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext as _

from apps.access import selectors, two_person
from apps.access.bindings import bindings_in, bindings_of
from apps.access.models import AccessRequest, Grant, User
from apps.access.request_summaries import summary_of
from apps.access.rules import ROLE_DESCRIPTIONS, Action, Role
from apps.access.services import requests
from apps.access.services.invitations import Link, invite, invite_again
from apps.access.services.people import set_roles
from apps.access.services.tokens import revoke_token
from apps.console.confirming import Confirmation
from apps.console.forms import Form, ReasonForm
from apps.console.pages import FORM, POST, PageRequest, page, require_recent_sign_in
from apps.console.people.acts import ACTS, BARS_APPROVALS, Act
from apps.console.people.forms import PLACED_ROLES, InviteForm, RolesForm
from apps.console.people.wording import Wording
from apps.console.posting.edits import one_editor_at_a_time
from apps.core.db.paging import paginate
from apps.core.links import public_url

ROLE_GUIDE = [(role.label, ROLE_DESCRIPTIONS[role]) for role in Role]


@page(Action.READ_PEOPLE, FORM)
def people(request: PageRequest) -> HttpResponse:
    form = InviteForm.of(request)
    if form.is_valid():
        request.person.require(Action.MANAGE_ORGANISATION, None)
        require_recent_sign_in(request)
        with form.showing_refusals():
            return _show_link(
                request, *invite(form.cleaned_data["email"], form.bindings(), actor=request.person.actor)
            )
    search = request.GET.get("q", "").replace("\0", "").strip().lower()
    found = paginate(User.objects.filter(email__contains=search), ("email",), request.GET.get("cursor"))
    wording = Wording()
    rows = [(standing, wording.roles(standing.bindings)) for standing in selectors.standings_of(found.items)]
    context = {"form": form, "rows": rows, "page": found, "search": search, "role_guide": ROLE_GUIDE}
    return render(request, "people/list.html", context)


@page(Action.READ_PEOPLE)
def person_detail(request: PageRequest, user_id: UUID) -> HttpResponse:
    user, wording = selectors.person(user_id), Wording()
    history = selectors.history_of(user, request.GET.get("cursor"))
    standing = selectors.standing_of(user)
    context = {
        "standing": standing,
        "requests": [(asked, summary_of(asked)) for asked in standing.requests],
        "grants": [wording.grant(grant) for grant in selectors.grants_of(user)],
        "tokens": selectors.live_tokens(user),
        "history": wording.history(history.items),
        "page": history,
    }
    return render(request, "people/detail.html", context)


@page(Action.MANAGE_ORGANISATION, FORM)
@one_editor_at_a_time
def person_roles(request: PageRequest, user_id: UUID) -> HttpResponse:
    user = selectors.person(user_id)
    # Roles that wait for approval are ticked too, or saving another change would withdraw their request.
    asked = requests.pending(subject=user, kind=AccessRequest.Kind.ROLES).first()
    form = RolesForm.of(
        request, held=bindings_of([user])[user.id] + bindings_in(asked.roles if asked else [])
    )
    if form.is_valid():
        require_recent_sign_in(request)
        with form.showing_refusals():
            set_roles(user, form.bindings(), reason=form.cleaned_data["reason"], actor=request.person.actor)
            if waiting := _to_request(request, user, AccessRequest.Kind.ROLES):
                return waiting
            messages.success(request, _("The roles are saved, and hold from the next request."))
            # They may just have given up the right to see this person's page.
            return redirect("mfa_index") if user == request.user else redirect("person", user.id)
    context = {
        "subject": user,
        "form": form,
        "waiting": asked and summary_of(asked),
        "columns": PLACED_ROLES,
        "role_guide": ROLE_GUIDE,
        "follows_groups": Grant.objects.filter(user=user, from_sso=True).exists(),
    }
    return render(request, "people/roles.html", context)


@page(Action.MANAGE_ORGANISATION, FORM)
def person_link(request: PageRequest, user_id: UUID) -> HttpResponse:
    user = selectors.person(user_id)
    consequences = [
        _("You get a link to pass on, with which they set a password. It voids their older links."),
        _("A password that they already have works until the link is used. Their second factor stays."),
        str(BARS_APPROVALS),
    ]

    def issue() -> HttpResponse:
        require_recent_sign_in(request)
        return _show_link(request, user, invite_again(user, actor=request.person.actor))

    return _about(user, _("Issue a password link"), consequences).respond(request, Form.of(request), issue)


@page(Action.MANAGE_ORGANISATION, FORM)
def person_act(request: PageRequest, user_id: UUID, act: Act) -> HttpResponse:
    user = selectors.person(user_id)

    def perform(reason: str) -> HttpResponse:
        if act.opens_access:
            require_recent_sign_in(request)
        act.service(user, reason=reason, actor=request.person.actor)
        if act.opens_access and (waiting := _to_request(request, user, act.opens_access)):
            return waiting
        messages.success(request, act.done)
        return redirect("person", user.id)

    confirmation = _about(user, act.button, act.consequences, opens_access=bool(act.opens_access))
    return confirmation.respond(request, ReasonForm.of(request), perform)


@page(Action.MANAGE_ORGANISATION, POST)
def person_token_revoke(request: PageRequest, user_id: UUID, token_id: UUID) -> HttpResponse:
    revoke_token(selectors.token_of(selectors.person(user_id), token_id), actor=request.person.actor)
    messages.success(request, _("The token is revoked."))
    return redirect("person", user_id)


def _about(user: User, button: str, consequences: list[str], *, opens_access: bool = True) -> Confirmation:
    if opens_access and two_person.spaces_guarding(user):
        first = _("They can propose or approve in production, so a second person must approve this first.")
        consequences = [first, *consequences]
    back_url = reverse("person", args=[user.id])
    return Confirmation(
        f"{button}: {user.email}", consequences, button, back_url, user.email, not opens_access
    )


def _to_request(request: PageRequest, user: User, kind: AccessRequest.Kind) -> HttpResponse | None:
    if not (asked := requests.pending(subject=user, kind=kind).first()):
        return None
    messages.info(request, _("This waits for a second person. Anything that you took away is already gone."))
    return redirect("request", asked.id)


def _show_link(request: PageRequest, user: User, link: Link) -> HttpResponse:
    context = {"subject": user, "link": public_url(request) + link.path, "expires_at": link.expires_at}
    return render(request, "people/link.html", context | {"asked": link.request})


urlpatterns = [
    path("people/", people, name="people"),
    path("people/<uuid:user_id>/", person_detail, name="person"),
    path("people/<uuid:user_id>/roles/", person_roles, name="person_roles"),
    path("people/<uuid:user_id>/link/", person_link, name="person_link"),
    path(
        "people/<uuid:user_id>/tokens/<uuid:token_id>/revoke/",
        person_token_revoke,
        name="person_token_revoke",
    ),
    *(
        path(
            f"people/<uuid:user_id>/{slug}/",
            person_act,
            {"act": act},
            name=f"person_{slug.replace('-', '_')}",
        )
        for slug, act in ACTS.items()
    ),
]
