"""Each page exists twice: for a space's chain, and for the organisation's."""

from datetime import date, timedelta
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_safe

from apps.access.rules import Action
from apps.audit.export import Format, export_receipts
from apps.audit.selectors import ReceiptFilter, notes_of, receipt_at, receipts_matching, search_receipts
from apps.audit.services import chain_of
from apps.audit.words import gist, plain_words
from apps.console.audit import calendar
from apps.console.audit.forms import ReceiptFilterForm
from apps.console.audit.scope import Scope
from apps.console.audit.targets import target_url
from apps.console.pages import FORM, GET, POST, PageRequest, page
from apps.core import wire
from apps.core.crypto.canonical import canonical
from apps.core.crypto.signing import public_key
from apps.core.days import day_of
from apps.core.errors import Invalid, NotFound
from apps.evidence.checks import request_check
from apps.evidence.models import DayCheck, StampOutage
from apps.evidence.selectors import unstamped_seals
from apps.evidence.stamps import GRACE
from apps.privacy.history import History, find_subjects, history_of, subject_named
from apps.spaces.models import Space
from apps.turns.queries.resolver import resolve

CONTENT_TYPES = {"csv": "text/csv; charset=utf-8", "jsonl": "application/jsonl"}


def _render(request: PageRequest, template: str, scope: Scope, **context: Any) -> HttpResponse:
    broken = DayCheck.objects.filter(chain_id=scope.chain_id, break_count__gt=0).order_by("day")
    shared = {"scope": scope, "broken_day": broken.values_list("day", flat=True).first}
    if settings.TSA_URL:
        overdue = unstamped_seals().filter(chain_id=scope.chain_id, day__lt=day_of(timezone.now() - GRACE))
        shared |= {"unstamped": overdue.count, "outage": StampOutage.objects.first}
    return render(request, f"audit/{template}.html", shared | context)


def receipts(request: PageRequest, space: Space | None = None) -> HttpResponse:
    """The filter is posted, so that a customer's id becomes a keyed hash before it reaches an address."""
    posted = request.method == "POST"
    scope, form = Scope(space), ReceiptFilterForm(request.POST if posted else request.GET)
    if not form.is_valid():
        return _render(request, "receipts", scope, form=form)
    typed = form.cleaned_data["target"]
    if typed and not subject_named(typed) and not _is_a_target(scope, typed):
        return _look_up(request, scope, form)
    if posted:
        return redirect(scope.url + form.query(typed))
    history = _history(space, typed)
    found = search_receipts(scope.chain_id, form.wanted(history), request.GET.get("cursor"))
    notes = notes_of(found.items)
    rows = [
        (receipt, plain_words(receipt), gist(receipt), notes.get(receipt.receipt_id))
        for receipt in found.items
    ]
    about = {"history": history, "subject": subject_named(typed)}
    return _render(request, "receipts", scope, form=form, page=found, rows=rows, **about)


def _is_a_target(scope: Scope, text: str) -> bool:
    return receipts_matching(scope.chain_id, ReceiptFilter(target=text)).exists()


def _look_up(request: PageRequest, scope: Scope, form: ReceiptFilterForm) -> HttpResponse:
    space, typed = scope.space, form.cleaned_data["target"]
    subjects = find_subjects(space, typed.removeprefix("turn:")) if space else []
    choices = [(subject, scope.url + form.query(str(subject))) for subject in subjects]
    if len(choices) == 1:
        return redirect(choices[0][1])
    problem = resolve(space, [typed])[0].problem if space and not choices else ""
    return _render(
        request, "receipts", scope, form=form, choices=choices, unknown=not choices, problem=problem
    )


def _history(space: Space | None, target: str) -> History | None:
    subject = subject_named(target)
    return history_of(space, [subject]) if space and subject else None


def export(request: PageRequest, space: Space | None = None) -> HttpResponseBase:
    scope, form = Scope(space), ReceiptFilterForm(request.GET)
    if not form.is_valid():
        raise Invalid("", _("Correct the filter, then export."))
    file_format: Format = "jsonl" if request.POST.get("format") == "jsonl" else "csv"
    wanted = form.wanted(_history(space, form.cleaned_data["target"]))
    lines = export_receipts(scope.chain_id, wanted, file_format, actor=request.person.actor)
    name = f"receipts-{scope.name}-{timezone.localdate()}.{file_format}"
    headers = {"Content-Disposition": content_disposition_header(True, name)}
    return StreamingHttpResponse(lines, CONTENT_TYPES[file_format], headers=headers)


def receipt(request: PageRequest, seq: int, space: Space | None = None) -> HttpResponse:
    scope = Scope(space)
    found = receipt_at(scope.chain_id, seq)
    [day] = calendar.describe_days(chain_of(scope.chain_id), [day_of(found.at)])
    return _render(
        request,
        "receipt",
        scope,
        receipt=found,
        words=plain_words(found),
        target_url=target_url(space, found),
        note=notes_of([found]).get(found.receipt_id),
        hashed=canonical(found.hashed_fields()).decode(),
        fault=found.fault(),
        day=day,
    )


def seals(request: PageRequest, space: Space | None = None) -> HttpResponse:
    scope, today = Scope(space), day_of(timezone.now())
    chain = chain_of(scope.chain_id)
    first, last = chain.opened_on.replace(day=1), today.replace(day=1)
    asked = request.GET.get("month")
    month = min(max(wire.convert(f"{asked}-01", date, "month"), first), last) if asked else last
    return _render(
        request,
        "seals",
        scope,
        month=month,
        earlier=month - timedelta(days=1) if month > first else None,
        later=month + timedelta(days=31) if month < last else None,
        weeks=calendar.weeks_of(chain, month),
        states=[calendar.OPEN, calendar.DUE, calendar.SEALED, calendar.VERIFIED, calendar.BROKEN],
        stamp_states=calendar.STAMP_STATES.values() if settings.TSA_CERTIFICATES else [],
        is_stamping=bool(settings.TSA_URL),
        public_key=public_key(),
    )


def sealed_day(request: PageRequest, day: str, space: Space | None = None) -> HttpResponse:
    scope = Scope(space)
    [found] = calendar.describe_days(chain_of(scope.chain_id), [wire.convert(day, date, "day")])
    if not found.state:
        raise NotFound(_("This day is in the future, or before the first receipt."))
    if request.method == "POST":
        request_check(scope.chain_id, found.day)
        return redirect(request.path)
    return _render(request, "day", scope, day=found)


@require_safe
def signing_key(request: HttpRequest) -> HttpResponse:
    """Open to all: whoever is handed a case file needs it, and has no account."""
    return HttpResponse(public_key() + "\n", "text/plain")


PAGES: list[tuple[str, Any, tuple[str, ...], str]] = [
    ("", receipts, FORM, "audit"),
    ("export/", export, POST, "audit_export"),
    ("receipts/<int:seq>/", receipt, GET, "receipt"),
    ("seals/", seals, GET, "seals"),
    ("seals/<str:day>/", sealed_day, FORM, "sealed_day"),
]
urlpatterns = [
    path(root + route, page(action, methods)(view), name=prefix + name)
    for root, action, prefix in [
        ("s/<slug:space>/audit/", Action.READ_RECEIPTS, ""),
        ("audit/", Action.READ_ORGANISATION_RECEIPTS, "organisation_"),
    ]
    for route, view, methods, name in PAGES
] + [path(".well-known/niadra-console-signing-key", signing_key, name="signing_key")]
