"""The complaint desk. What support types to find a conversation travels only in POST bodies."""

from typing import Any
from uuid import UUID

import msgspec
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.complaints import promotions, readings
from apps.complaints.lookup import look_up
from apps.complaints.referrals import refer
from apps.complaints.summaries import Summary, summarise
from apps.console.complaints import forms
from apps.console.damage import warn_of_unkept
from apps.console.pages import FORM, POST, PageRequest, page
from apps.console.posting.edits import one_editor_at_a_time
from apps.conversations.typed_handles import set_phone_region
from apps.core import wire
from apps.core.errors import NotFound
from apps.spaces.documents import SHORT_TIER
from apps.spaces.models import Space
from apps.turns.storage.keeping import clean_ticket, ticket_key


def _show(request: PageRequest, space: Space, template: str, **context: Any) -> HttpResponse:
    shared = {
        "expiring": promotions.expiring(space).count,
        "open_readings": readings.open_to(request.person, space),
        "short_days": SHORT_TIER.days,
        "warning_days": promotions.warning_days(space),
    }
    return render(request, f"complaints/{template}.html", shared | context)


def _keep(request: PageRequest, space: Space, keys: list[UUID], form: forms.GroundsForm) -> HttpResponse:
    found = {summary.key for summary in summarise(space, keys).values()}
    if not found:
        raise NotFound(_("This conversation has expired, or was never recorded."))
    result = promotions.promote_each(space, found, form.grounds, actor=request.person.actor)
    kept = _("Kept for %(days)d days. Turns promoted: %(promoted)d. Already kept: %(already_kept)d.")
    days = space.recording.days_for(form.grounds.reason)
    messages.success(request, kept % (msgspec.structs.asdict(result) | {"days": days}))
    warn_of_unkept(request, result.damaged)
    return (
        redirect("complaint", space.slug, *found) if len(found) == 1 else redirect("promotions", space.slug)
    )


@page(Action.LOOK_UP, FORM)
def desk(request: PageRequest, space: Space) -> HttpResponse:
    form, finding = forms.LookUpForm.of(request), None
    if form.is_valid():
        [finding] = look_up(space, [form.cleaned_data["query"]], actor=request.person.actor)
    found = finding.conversations if finding else []
    keep_form = forms.KeepForm(initial={"conversation": [found[0].key] if len(found) == 1 else []})
    return _show(request, space, "desk", form=form, finding=finding, found=found, keep_form=keep_form)


@page(Action.PROMOTE, POST)
def keep(request: PageRequest, space: Space) -> HttpResponse:
    form = forms.KeepForm.of(request)
    if form.is_valid():
        return _keep(request, space, form.cleaned_data["conversation"], form)
    offered = wire.convert(request.POST.getlist("offered"), list[UUID], "offered")
    found = list(summarise(space, offered).values())
    return _show(request, space, "desk", form=forms.LookUpForm(), found=found, keep_form=form)


@page(Action.LOOK_UP, FORM)
def id_list(request: PageRequest, space: Space) -> HttpResponse:
    form = forms.ListForm.of(request)
    if form.is_valid():
        with form.showing_refusals():
            listed = form.read()
            outcomes = promotions.match_list(space, listed.entries, actor=request.person.actor)
            shown = {found.key for outcome in outcomes for found in outcome.finding.conversations}
            preview = msgspec.json.encode(forms.Preview(listed.entries, shown)).decode()
            keep_form = forms.KeepListForm(initial={"preview": preview})
            return _show_list(request, space, outcomes, listed=listed, keep_form=keep_form)
    return _show(request, space, "list", form=form)


@page(Action.PROMOTE, POST)
def keep_list(request: PageRequest, space: Space) -> HttpResponse:
    form, actor = forms.KeepListForm.of(request), request.person.actor
    valid, preview = form.is_valid(), form.cleaned_data.get("preview")
    if not preview:
        return redirect("complaint_list", space.slug)
    if not valid:
        return _show_list(
            request, space, promotions.match_list(space, preview.entries, actor=actor), keep_form=form
        )
    outcomes = promotions.promote_list(space, preview.entries, preview.shown, form.grounds, actor=actor)
    return _show_list(
        request, space, outcomes, done=True, kept_days=space.recording.days_for(form.grounds.reason)
    )


def _show_list(
    request: PageRequest, space: Space, outcomes: list[promotions.Outcome], **context: Any
) -> HttpResponse:
    matched = sum(bool(outcome.finding.conversations) for outcome in outcomes)
    conversations = {found.key for outcome in outcomes for found in outcome.finding.conversations}
    unread = sum(bool(outcome.finding.hint) for outcome in outcomes)
    missed = len(outcomes) - matched - unread
    counts = {"matched": matched, "missed": missed, "unread": unread, "conversations": len(conversations)}
    return _show(request, space, "matches", outcomes=outcomes, **counts, **context)


class PromotionQuery(msgspec.Struct):
    ticket: UUID | None = None
    expiring: bool = False
    cursor: str | None = None


@page(Action.LOOK_UP, FORM)
def promotion_list(request: PageRequest, space: Space) -> HttpResponse:
    """A posted ticket becomes a keyed hash in the address, so the results can be paged and shared."""
    form = forms.TicketSearchForm.of(request)
    if form.is_valid():
        ticket = clean_ticket(form.cleaned_data["ticket"])
        search = {"ticket": str(ticket_key(space, ticket))} if ticket else None
        return redirect(reverse("promotions", args=[space.slug], query=search))
    query = wire.convert(request.GET.dict(), PromotionQuery, "query", strict=False)
    listed = promotions.list_promotions(
        space, ticket=query.ticket, only_expiring=query.expiring, cursor=query.cursor
    )
    if query.ticket and listed.items:
        form.initial["ticket"] = listed.items[0].promotion.ticket
    return _show(request, space, "promotions", form=form, page=listed, query=query)


@page(Action.PROMOTE, FORM)
def complaint(request: PageRequest, space: Space, key: UUID) -> HttpResponse:
    """One conversation without its content. Posting to it promotes the conversation."""
    form = forms.GroundsForm.of(request)
    if form.is_valid():
        return _keep(request, space, [key], form)
    return _show_complaint(request, space, key, keep_form=form if form.is_bound else None)


@page(Action.PROMOTE, POST)
def refer_to_security(request: PageRequest, space: Space, key: UUID) -> HttpResponse:
    form = forms.ReferralForm.of(request, offers_reading=_must_ask_to_read(request, space))
    if form.is_valid():
        with form.showing_refusals():
            refer(space, key, actor=request.person.actor, **form.cleaned_data)
            messages.success(request, _("Referred to security. Their answer will show on this page."))
            return redirect("complaint", space.slug, key)
    return _show_complaint(request, space, key, referral_form=form)


def _must_ask_to_read(request: PageRequest, space: Space) -> bool:
    return request.person.may(Action.ASK_TO_READ, space) and not request.person.may(Action.READ_TURNS, space)


def _show_complaint(
    request: PageRequest, space: Space, key: UUID, keep_form: Any = None, referral_form: Any = None
) -> HttpResponse:
    summary: Summary | None = summarise(space, [key]).get(key)
    keys = summary.keys if summary else {key}
    history = promotions.history_of(space, keys)
    referrals = list(space.referrals.filter(conversation_id__in=keys).order_by("-created_at")[:50])
    erased_at = space.conversations.filter(id=key).values_list("erased_at", flat=True).first()
    if not (summary or history or referrals or erased_at):
        raise NotFound(_("This conversation has expired, or was never recorded."))
    last = {"reason": history[0].reason, "ticket": history[0].ticket} if history else {}
    later = bool(summary and summary.keeps_later_turns)
    keep_form = keep_form or forms.GroundsForm(initial=last | {"keep_later_turns": later})
    # Keeping later turns cannot be switched off. It ends when the promotion does.
    keep_form.fields["keep_later_turns"].disabled = later
    return _show(
        request,
        space,
        "conversation",
        key=key,
        summary=summary,
        erased_at=erased_at,
        history=history,
        referrals=referrals,
        reading=next(
            (one for one in referrals if one.is_readable and one.reader_id == request.person.actor.id), None
        ),
        keep_form=keep_form,
        referral_form=referral_form
        or forms.ReferralForm(
            initial={"ticket": last.get("ticket")}, offers_reading=_must_ask_to_read(request, space)
        ),
    )


@page(Action.CONFIGURE_RECORDING, FORM)
@one_editor_at_a_time
def phone_region(request: PageRequest, space: Space) -> HttpResponse:
    form = forms.PhoneRegionForm.of(request, initial={"phone_region": space.phone_region})
    if form.is_valid():
        if space.is_production and space.recording.pii_model:
            # The second pass finds local numbers by this country, so changing it can mask less.
            request.person.require(Action.HOLD_AND_ERASE, space)
        set_phone_region(space, form.cleaned_data["phone_region"], actor=request.person.actor)
        messages.success(request, _("The country of phone numbers is saved."))
        return redirect("complaints", space.slug)
    return _show(request, space, "phone_region", form=form)


urlpatterns = [
    path("s/<slug:space>/complaints/", desk, name="complaints"),
    path("s/<slug:space>/complaints/keep/", keep, name="complaint_keep"),
    path("s/<slug:space>/complaints/list/", id_list, name="complaint_list"),
    path("s/<slug:space>/complaints/list/keep/", keep_list, name="complaint_list_keep"),
    path("s/<slug:space>/complaints/promotions/", promotion_list, name="promotions"),
    path("s/<slug:space>/complaints/country/", phone_region, name="phone_region"),
    path("s/<slug:space>/complaints/<uuid:key>/", complaint, name="complaint"),
    path("s/<slug:space>/complaints/<uuid:key>/refer/", refer_to_security, name="complaint_refer"),
]
