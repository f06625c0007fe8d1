import json
from uuid import UUID

import msgspec
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.http import content_disposition_header, urlsafe_base64_decode, urlsafe_base64_encode
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.console.pages import FORM, PageRequest, page
from apps.console.privacy.forms import EraseForm, TargetForm, known_target, linked_target
from apps.core.crypto.vault import Unreadable
from apps.core.db.paging import paginate
from apps.core.errors import Invalid, NotFound
from apps.privacy import coverage, selectors
from apps.privacy.erasure import objects_of, request_erasure
from apps.privacy.erasure.objects import live_lists
from apps.privacy.erasure.receipts import erased_counts
from apps.privacy.targets import Target, target_by_key
from apps.spaces.models import Space

MOST_HANDLES = 50
_IN_A_LINK = "erasure-preview"


@page(Action.HOLD_AND_ERASE, FORM)
def erasure_list(request: PageRequest, space: Space) -> HttpResponse:
    """Posting to it, or a link that names a conversation, leads to the preview."""
    if linked := linked_target(request, space):
        return _to_preview(space, linked)
    form = TargetForm.of(request)
    if form.is_valid():
        with form.showing_refusals():
            return _to_preview(space, form.target(space))
    erasures = paginate(space.erasures.all(), selectors.NEWEST_REQUESTS, request.GET.get("cursor"))
    working = any(erasure.is_working for erasure in erasures.items)
    return render(request, "privacy/erasures.html", {"form": form, "page": erasures, "working": working})


@page(Action.HOLD_AND_ERASE, FORM)
def erasure_preview(request: PageRequest, space: Space) -> HttpResponse:
    """The address names the targets, so confirming erases exactly the targets that were counted."""
    target, actor = _previewed(request, space), request.person.actor
    also = list(dict.fromkeys(request.GET.getlist("also")))
    if len(also) > MOST_HANDLES:
        raise Invalid("", _("Choose at most %(most)d other handles.") % {"most": MOST_HANDLES})
    targets = list(
        {each.key: each for each in [target, *(known_target(space, key) for key in also)]}.values()
    )
    form = EraseForm.of(request)
    if form.is_valid():
        with form.showing_refusals(), transaction.atomic():
            reason = form.cleaned_data["reason"]
            first, *others = [request_erasure(space, each, reason=reason, actor=actor) for each in targets]
            return redirect("erasures", space.slug) if others else redirect("erasure", space.slug, first.id)

    found = coverage.preview(space, targets)
    chosen = {each.key for each in targets}
    handles = coverage.other_handles(space, target, found.scope, actor=actor)
    handles.sort(key=lambda handle: handle.key not in chosen)
    context = {
        "form": form,
        "target": target,
        "targets": targets,
        "contents": found.contents,
        "holds": found.holds,
        "handles": [(handle, handle.key in chosen) for handle in handles[:MOST_HANDLES]],
        "more_handles": len(handles[MOST_HANDLES:]),
    }
    return render(request, "privacy/erasure_preview.html", context)


@page(Action.HOLD_AND_ERASE)
def erasure_detail(request: PageRequest, space: Space, request_id: UUID) -> HttpResponse:
    erasure = selectors.erasure_in(space, request_id)
    context = {
        "erasure": erasure,
        "erased": erased_counts(erasure),
        "holds": selectors.holds_keeping(erasure) if erasure.retained else [],
        "has_objects": live_lists(erasure).exists(),
    }
    return render(request, "privacy/erasure.html", context)


@page(Action.HOLD_AND_ERASE)
def erasure_receipt(request: PageRequest, space: Space, request_id: UUID) -> HttpResponse:
    erasure = selectors.erasure_in(space, request_id)
    if not erasure.receipt:
        raise NotFound(_("This erasure has no receipt until it completes."))
    return _download(erasure.receipt, f"erasure-{erasure.id}.json")


@page(Action.HOLD_AND_ERASE)
def erasure_objects(request: PageRequest, space: Space, request_id: UUID) -> HttpResponse:
    erasure = selectors.erasure_in(space, request_id)
    return _download(objects_of(erasure, actor=request.person.actor), f"erasure-{erasure.id}-objects.json")


def _download(value: object, name: str) -> HttpResponse:
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return HttpResponse(
        json.dumps(value, indent=2, sort_keys=True) + "\n", "application/json", headers=headers
    )


def _to_preview(space: Space, target: Target) -> HttpResponse:
    """The address carries the target encrypted, which hides its handle and ties the link to this space."""
    carried = Target(target.kind, target.key) if target_by_key(space, target.key) else target
    token = urlsafe_base64_encode(space.vault.encrypt(msgspec.json.encode(carried), _IN_A_LINK))
    return redirect(reverse("erasure_preview", args=[space.slug], query={"target": token}))


def _previewed(request: PageRequest, space: Space) -> Target:
    try:
        carried = space.vault.decrypt(urlsafe_base64_decode(request.GET.get("target", "")), _IN_A_LINK)
    except (ValueError, Unreadable):
        raise NotFound(_("This preview is not one of this space. Start again from Erasures.")) from None
    target = msgspec.json.decode(carried, type=Target)
    return target_by_key(space, target.key) or target


urlpatterns = [
    path("s/<slug:space>/erasures/", erasure_list, name="erasures"),
    path("s/<slug:space>/erasures/new/", erasure_preview, name="erasure_preview"),
    path("s/<slug:space>/erasures/<uuid:request_id>/", erasure_detail, name="erasure"),
    path("s/<slug:space>/erasures/<uuid:request_id>/receipt/", erasure_receipt, name="erasure_receipt"),
    path("s/<slug:space>/erasures/<uuid:request_id>/objects/", erasure_objects, name="erasure_objects"),
]
