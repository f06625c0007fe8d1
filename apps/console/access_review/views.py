"""Who has access, now or on an earlier day, and the reviews that keep or remove each entry."""

from collections import Counter
from io import BytesIO
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import FileResponse, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext as _

from apps.access.rules import Action
from apps.console.access_review.forms import AsOfForm, DecisionsForm, SignOffForm
from apps.console.confirming import Confirmation
from apps.console.forms import ReasonForm
from apps.console.pages import FORM, POST, PageRequest, page, require_recent_sign_in
from apps.reviews import selectors, services
from apps.reviews.entries import Entry, Inventory
from apps.reviews.export import export_review
from apps.reviews.inventory import take_inventory
from apps.reviews.wording import gap_words, row_of

PAGE_SIZE = 100


@page(Action.READ_PEOPLE)
def access(request: PageRequest) -> HttpResponse:
    form = AsOfForm(request.GET)
    context: dict[str, Any] = {"form": form, "page": selectors.reviews(request.GET.get("cursor"), 10)}
    if form.is_valid():
        with form.showing_refusals():
            context |= _listing(request, take_inventory(form.cleaned_data["as_of"]))
    return render(request, "access_review/access.html", context)


@page(Action.REVIEW_ACCESS, POST)
def start(request: PageRequest) -> HttpResponse:
    form = AsOfForm(request.POST)
    if form.is_valid():
        with form.showing_refusals():
            review = services.start_review(form.cleaned_data["as_of"], actor=request.person.actor)
            return redirect("access_review", review.id)
    return render(request, "access_review/access.html", {"form": form})


@page(Action.READ_PEOPLE, FORM)
def review_detail(request: PageRequest, review_id: UUID) -> HttpResponse:
    review = selectors.checked_review(review_id)
    listing = _listing(request, review.inventory)
    form = DecisionsForm.of(request, entries=listing["entries"])
    if form.is_valid():
        request.person.require(Action.REVIEW_ACCESS, None)
        with form.showing_refusals():
            review = services.decide(review, form.changes(), seen=form.seen(), actor=request.person.actor)
            if "sign_off" in request.POST:
                services.require_all_decided(review)
                return redirect("access_review_sign_off", review.id)
            messages.success(request, _("Your decisions are saved. Nothing is removed before the sign-off."))
            return redirect(request.get_full_path())
        listing = _listing(request, review.inventory)
    for row in listing["rows"]:
        row["field"] = form[row["entry"].id]
    counts = Counter(
        entry.decision.choice if entry.decision else "left" for entry in review.inventory.entries
    )
    context = {"review": review, "form": form, "counts": dict(counts), **listing}
    return render(request, "access_review/review.html", context)


@page(Action.REVIEW_ACCESS, FORM)
def sign_off(request: PageRequest, review_id: UUID) -> HttpResponse:
    review = selectors.checked_review(review_id)
    services.require_all_decided(review)
    form = SignOffForm.of(request, digest=review.digest())

    def perform(digest: str, reason: str) -> HttpResponse:
        require_recent_sign_in(request)
        # After a refusal the page lists the removals as they are now, so those are what its form confirms.
        form.data = {"digest": review.digest(), "reason": reason}
        services.sign_off(review, digest=digest, reason=reason, actor=request.person.actor)
        messages.success(request, _("The review is signed off."))
        return redirect("access_review", review.id)

    removals = services.removals_in(review)
    consequences = [
        *(map(_consequence, removals) if removals else [_("Everything is kept.")]),
        _("The review can no longer be changed, and can be exported as signed evidence."),
    ]
    confirmation = _about(review_id, _("Sign off"), consequences, dangerous=bool(removals))
    return confirmation.respond(request, form, perform)


@page(Action.REVIEW_ACCESS, FORM)
def discard(request: PageRequest, review_id: UUID) -> HttpResponse:
    review = selectors.review(review_id)

    def perform(reason: str) -> HttpResponse:
        services.discard(review, reason=reason, actor=request.person.actor)
        messages.success(request, _("The review is discarded."))
        return redirect("access")

    consequences = [_("Its decisions are deleted. Nobody's access changes.")]
    confirmation = _about(review_id, _("Discard the review"), consequences, dangerous=True)
    return confirmation.respond(request, ReasonForm.of(request), perform)


@page(Action.READ_PEOPLE, POST)
def export(request: PageRequest, review_id: UUID) -> FileResponse:
    file = export_review(selectors.review(review_id), actor=request.person.actor)
    return FileResponse(BytesIO(file.data), as_attachment=True, filename=file.name)


def _listing(request: PageRequest, inventory: Inventory) -> dict[str, Any]:
    entries = Paginator(inventory.entries, PAGE_SIZE).get_page(request.GET.get("part"))
    rows = list(map(row_of, entries))
    return {"at": inventory.at, "entries": entries, "rows": rows, "gaps": gap_words(inventory.gaps)}


def _consequence(entry: Entry) -> str:
    if entry.kind == "key":
        words = _("The key %(name)s of %(holder)s is revoked, and so is any key that has replaced it.")
    elif entry.kind == "token":
        words = _("The token %(name)s of %(holder)s is revoked.")
    else:
        words = _("%(name)s is deactivated, and their sessions and tokens end.")
    return words % {"name": entry.name or entry.id, "holder": entry.holder}


def _about(review_id: UUID, button: str, consequences: list[str], *, dangerous: bool) -> Confirmation:
    back_url = reverse("access_review", args=[review_id])
    return Confirmation(button, consequences, button, back_url, _("Access review"), dangerous)


urlpatterns = [
    path("people/access/", access, name="access"),
    path("people/access/start/", start, name="access_review_start"),
    path("people/access/<uuid:review_id>/", review_detail, name="access_review"),
    path("people/access/<uuid:review_id>/sign-off/", sign_off, name="access_review_sign_off"),
    path("people/access/<uuid:review_id>/discard/", discard, name="access_review_discard"),
    path("people/access/<uuid:review_id>/export/", export, name="access_review_export"),
]
