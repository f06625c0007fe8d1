"""Security lets support read one conversation's messages, and support reads them."""

from dataclasses import replace
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path, reverse
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.complaints import readings
from apps.console import number_fields
from apps.console.confirming import Confirmation
from apps.console.forms import Form
from apps.console.pages import FORM, POST, PageRequest, page, require_recent_sign_in
from apps.console.viewer.messages import line_of
from apps.conversations.models import Message
from apps.core.damage import Damage
from apps.spaces.models import Space


class LeaveForm(Form):
    hours = number_fields.IntegerField(
        label=_("Hours from now"), min_value=1, max_value=readings.MAX_HOURS, initial=readings.DEFAULT_HOURS
    )


@page(Action.GRANT_READING, FORM)
def grant(request: PageRequest, space: Space, reading_id: UUID) -> HttpResponse:
    reading = readings.reading_for(request.person, space, reading_id)
    confirmation = Confirmation(
        _("Let %(who)s read this conversation") % {"who": reading.referred_by},
        [
            _("Their reason: %(reason)s") % {"reason": reading.reason},
            str(
                _(
                    "They alone see what the customer said and was told, and no turns, actions or internal notes."
                )
            ),
            str(_("Every read leaves a receipt. You can end it early.")),
        ],
        str(_("Let them read")),
        reverse("referrals", args=[space.slug]),
        str(_("Referrals")),
    )

    def let_read(hours: int) -> HttpResponse:
        require_recent_sign_in(request)
        readings.grant(reading, hours=hours, reviewer=request.person)
        messages.success(request, _("They can now read it, from its page in Complaints."))
        return redirect(confirmation.back_url)

    return confirmation.respond(request, LeaveForm.of(request), let_read)


@page(Action.GRANT_READING, POST)
def end(request: PageRequest, space: Space, reading_id: UUID) -> HttpResponse:
    readings.end(readings.reading_for(request.person, space, reading_id), reviewer=request.person)
    messages.success(request, _("They can no longer read it."))
    return redirect(reverse("referrals", args=[space.slug], query={"answered": ""}))


@page(Action.ASK_TO_READ)
def transcript(request: PageRequest, space: Space, reading_id: UUID) -> HttpResponse:
    reading, damage = readings.reading_for(request.person, space, reading_id), Damage[Message]()
    found = readings.read(reading, request.GET.get("cursor"), damage, reader=request.person)
    lines = [replace(line_of(item), fields_json="", media_ref=None) for item in found.items]
    context = {"reading": reading, "lines": lines, "page": found, "damaged": damage.names}
    return render(request, "complaints/transcript.html", context)


urlpatterns = [
    path("s/<slug:space>/referrals/<uuid:reading_id>/grant/", grant, name="reading_grant"),
    path("s/<slug:space>/referrals/<uuid:reading_id>/end/", end, name="reading_end"),
    path("s/<slug:space>/complaints/readings/<uuid:reading_id>/", transcript, name="reading"),
]
