"""Issuing, rotating and revoking a source's keys."""

from datetime import timedelta
from functools import partial
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access.rules import Action
from apps.access.services.guarded_keys import hand_out, request_for
from apps.console.confirming import Confirmation
from apps.console.forms import ReasonForm
from apps.console.pages import FORM, PageRequest, page, require_recent_sign_in
from apps.console.sources.forms import KeyForm, RotationForm
from apps.core.links import public_url
from apps.spaces.models import Space
from apps.spaces.selectors import key_of, source_in
from apps.spaces.services.keys import IssuedKey, issue_key, revoke_key, rotate_key


@page(Action.CHANGE_SOURCES, FORM)
def key_new(request: PageRequest, space: Space, source_id: UUID) -> HttpResponse:
    source = source_in(space, source_id)
    form = KeyForm.of(request, source=source, person=request.person)
    if form.is_valid():
        require_recent_sign_in(request)
        typed = form.cleaned_data
        with form.showing_refusals():
            issue = partial(
                issue_key,
                source,
                scopes=typed["scopes"],
                label=typed["label"],
                expires_at=typed["days"] and timezone.now() + timedelta(days=typed["days"]),
                actor=request.person.actor,
            )
            return _show_once(request, hand_out(issue, person=request.person))
    return render(request, "sources/key_form.html", {"form": form, "source": source})


@page(Action.CHANGE_SOURCES, FORM)
def key_rotate(request: PageRequest, space: Space, source_id: UUID, key_id: str) -> HttpResponse:
    key = key_of(source_in(space, source_id), key_id)
    request.person.require_to_hand_out(key.scopes, space)
    confirmation = Confirmation(
        _("Rotate key %(key)s") % {"key": key.label or key.id},
        [
            _("You get a new key with the same scopes, label and lifetime."),
            _("Both keys work during the grace, so the agent can switch without losing a turn."),
        ],
        _("Rotate key"),
        reverse("source", args=[space.slug, source_id]),
        key.source.name,
    )

    if "admin" in key.scopes and space.two_person_since:
        confirmation.consequences.append(
            _("The new key works once a second person approves it. The old key's grace starts now.")
        )

    def rotate(grace_seconds: int) -> HttpResponse:
        require_recent_sign_in(request)
        issue = partial(rotate_key, key, grace=timedelta(seconds=grace_seconds), actor=request.person.actor)
        return _show_once(request, hand_out(issue, person=request.person))

    return confirmation.respond(request, RotationForm.of(request), rotate)


@page(Action.REVOKE_KEYS, FORM)
def key_revoke(request: PageRequest, space: Space, source_id: UUID, key_id: str) -> HttpResponse:
    key = key_of(source_in(space, source_id), key_id)
    request.person.require_to_hand_out(key.scopes, space)
    confirmation = Confirmation(
        _("Revoke key %(key)s") % {"key": key.label or key.id},
        [
            _("It is refused from the next request on. An agent that still uses it records nothing."),
            _("This cannot be undone. The source's other keys go on working."),
        ],
        _("Revoke key"),
        reverse("source", args=[space.slug, source_id]),
        key.source.name,
        dangerous=True,
    )

    def revoke(reason: str) -> HttpResponse:
        revoke_key(key, reason=reason, actor=request.person.actor)
        messages.success(request, _("The key is revoked."))
        return redirect(confirmation.back_url)

    return confirmation.respond(request, ReasonForm.of(request), revoke)


def _show_once(request: PageRequest, issued: IssuedKey) -> HttpResponse:
    context = {"issued": issued, "source": issued.key.source, "base_url": public_url(request)}
    return render(request, "sources/key_issued.html", context | {"asked": request_for(issued.key)})


_KEYS = "s/<slug:space>/sources/<uuid:source_id>/keys/"

urlpatterns = [
    path(f"{_KEYS}new/", key_new, name="key_new"),
    path(f"{_KEYS}<slug:key_id>/rotate/", key_rotate, name="key_rotate"),
    path(f"{_KEYS}<slug:key_id>/revoke/", key_revoke, name="key_revoke"),
]
