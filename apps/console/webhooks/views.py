from typing import Any
from uuid import UUID

import msgspec
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext

from apps.access.rules import Action
from apps.approvals.models import Diff
from apps.approvals.services import propose
from apps.console.pages import FORM, POST, PageRequest, page
from apps.console.webhooks.forms import (
    EndpointForm,
    LogFilterForm,
    ProposalForm,
    SecretForm,
    SlackEndpointForm,
    SlackUrlForm,
)
from apps.console.webhooks.health import health_of
from apps.console.webhooks.wording import explain
from apps.core.errors import Invalid
from apps.spaces.documents import as_json
from apps.spaces.models import Space
from apps.webhooks import services
from apps.webhooks.models import Delivery
from apps.webhooks.selectors import (
    DOCUMENT,
    dead_letters,
    delivery_in,
    endpoint_in,
    endpoints_of,
    search_deliveries,
)


def _log(request: PageRequest, space: Space, endpoint_id: str | None = None) -> dict[str, Any]:
    form = LogFilterForm(request.GET)
    status = form.cleaned_data["status"] if form.is_valid() else ""
    found = search_deliveries(space, status=status, endpoint_id=endpoint_id, cursor=request.GET.get("cursor"))
    return {"page": found, "status": status, "statuses": Delivery.Status.choices}


@page(Action.MANAGE_WEBHOOKS)
def webhooks(request: PageRequest, space: Space) -> HttpResponse:
    waiting = space.diffs.filter(
        type=DOCUMENT, status=Diff.Status.PENDING, base_version=space.version_of(DOCUMENT)
    )
    context = {"endpoints": health_of(space).values(), "waiting": waiting.order_by("-created_at").first()}
    return render(request, "webhooks/list.html", context | _log(request, space))


@page(Action.MANAGE_WEBHOOKS, FORM)
def endpoint(request: PageRequest, space: Space, endpoint_id: str) -> HttpResponse:
    """Shows an endpoint. A POST creates or rotates its secret, which is shown only in the response to that
    POST.
    """
    is_slack, secret = endpoint_in(space, endpoint_id).is_slack, ""
    posted = SlackUrlForm.of(request)
    if is_slack and posted.is_valid():
        with posted.showing_refusals():
            url, replacing = posted.cleaned_data["value"], posted.cleaned_data["replacing"]
            services.set_secret(space, endpoint_id, url, replacing=replacing, actor=request.person.actor)
            messages.success(request, _("The URL is saved. Send a test to see where it leads."))
            return redirect(request.path)
    elif request.method == "POST" and not is_slack:
        if not (posted := SecretForm.of(request)).is_valid():
            raise Invalid("", _("Open the endpoint's page again, and use its form."))
        secret = services.generate_secret(
            space, endpoint_id, **posted.cleaned_data, actor=request.person.actor
        ).secret
    health = health_of(space)[endpoint_id]
    initial = {"replacing": health.state.secret_version if health.state else 0}
    posted.initial = initial
    context = {
        "health": health,
        "endpoint": health.endpoint,
        "secret": secret,
        "form": posted if is_slack else SecretForm(initial=initial),
        "has_dead": dead_letters(space, endpoint_id).exists(),
    }
    return render(request, "webhooks/endpoint.html", context | _log(request, space, endpoint_id))


def _propose(
    request: PageRequest, space: Space, form: ProposalForm, entries: list[Any]
) -> HttpResponse | None:
    typed = form.cleaned_data
    with form.showing_refusals():
        diff = propose(
            space,
            DOCUMENT,
            entries,
            reason=typed["reason"],
            base_version=typed["base_version"],
            author=request.person,
        )
        return redirect("diff", space.slug, diff.id)
    return None


def _others(space: Space, endpoint_id: str | None) -> dict[str, Any]:
    return {name: as_json(entry) for name, entry in endpoints_of(space).items() if name != endpoint_id}


@page(Action.CONFIGURE_RECORDING, FORM)
def edit_endpoint(
    request: PageRequest, space: Space, endpoint_id: str | None = None, is_slack: bool = False
) -> HttpResponse:
    current = as_json(endpoint_in(space, endpoint_id)) if endpoint_id else {}
    others = _others(space, endpoint_id)
    is_slack = is_slack or current.get("format") == "slack"
    form = (SlackEndpointForm if is_slack else EndpointForm).of(
        request, initial=current | {"base_version": space.version_of(DOCUMENT)}, taken=set(others)
    )
    if form.is_valid() and (proposed := _propose(request, space, form, [*others.values(), form.entry()])):
        if url := form.cleaned_data.get("secret"):
            services.set_secret(space, form.cleaned_data["endpoint_id"], url, actor=request.person.actor)
        return proposed
    context = {"form": form, "endpoint_id": endpoint_id, "is_slack": is_slack}
    return render(request, "webhooks/form.html", context)


@page(Action.CONFIGURE_RECORDING, FORM)
def remove_endpoint(request: PageRequest, space: Space, endpoint_id: str) -> HttpResponse:
    endpoint_in(space, endpoint_id)
    form = ProposalForm.of(request, initial={"base_version": space.version_of(DOCUMENT)})
    if form.is_valid() and (
        proposed := _propose(request, space, form, list(_others(space, endpoint_id).values()))
    ):
        return proposed
    return render(request, "webhooks/form.html", {"form": form, "endpoint_id": endpoint_id, "removing": True})


@page(Action.MANAGE_WEBHOOKS, POST)
def send_test(request: PageRequest, space: Space, endpoint_id: str) -> HttpResponse:
    sent = services.send_test(space, endpoint_id, actor=request.person.actor)
    return redirect("webhook_delivery", space.slug, sent.id)


@page(Action.MANAGE_WEBHOOKS, POST)
def redeliver_dead(request: PageRequest, space: Space, endpoint_id: str) -> HttpResponse:
    count = services.redeliver_dead(space, endpoint_id, actor=request.person.actor)
    words = ngettext(
        "%(count)s dead letter is being sent again.", "%(count)s dead letters are being sent again.", count
    )
    messages.success(request, words % {"count": count})
    return redirect("webhook_endpoint", space.slug, endpoint_id)


@page(Action.MANAGE_WEBHOOKS, FORM)
def delivery(request: PageRequest, space: Space, delivery_id: UUID) -> HttpResponse:
    found = delivery_in(space, delivery_id)
    if request.method == "POST":
        services.redeliver(found, actor=request.person.actor)
        return redirect(request.path)
    context = {
        "delivery": found,
        "health": health_of(space).get(found.endpoint_id),
        "advice": explain(found.last_error),
        "body": msgspec.json.format(found.body),
        "attempts": found.log.order_by("-at", "-id")[:50],
    }
    return render(request, "webhooks/delivery.html", context)


_ENDPOINT = "s/<slug:space>/webhooks/endpoints/<str:endpoint_id>/"
urlpatterns = [
    path("s/<slug:space>/webhooks/", webhooks, name="webhooks"),
    path("s/<slug:space>/webhooks/new/", edit_endpoint, name="webhook_new"),
    path("s/<slug:space>/webhooks/new/slack/", edit_endpoint, {"is_slack": True}, name="webhook_new_slack"),
    path(_ENDPOINT, endpoint, name="webhook_endpoint"),
    path(_ENDPOINT + "edit/", edit_endpoint, name="webhook_edit"),
    path(_ENDPOINT + "remove/", remove_endpoint, name="webhook_remove"),
    path(_ENDPOINT + "test/", send_test, name="webhook_test"),
    path(_ENDPOINT + "redeliver/", redeliver_dead, name="webhook_redeliver_dead"),
    path("s/<slug:space>/webhooks/deliveries/<uuid:delivery_id>/", delivery, name="webhook_delivery"),
]
