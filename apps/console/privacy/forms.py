from datetime import date, datetime, time, timedelta
from typing import Any, cast
from uuid import UUID

from django import forms
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.console.forms import Form, reason_field
from apps.console.pages import PageRequest, require_recent_sign_in
from apps.conversations.handles import Handle, HandleType
from apps.core import wire
from apps.core.errors import Invalid, NotFound
from apps.privacy.coverage import conversation_count
from apps.privacy.drops import Selection
from apps.privacy.models import TargetKind
from apps.privacy.targets import (
    Target,
    conversation_target,
    handle_target,
    target_by_key,
    task_target,
    typed_targets,
)
from apps.spaces.models import Space

_KINDS = [
    ("typed", _("Any phone, e-mail or id")),
    ("conversation", _("Conversation id")),
    ("task", _("Task id")),
    (
        _("Other handles"),
        [
            ("phone_e164", _("Phone with its country code")),
            ("app_user_id", _("App user id")),
            ("system_id", _("Id in another system")),
            ("anon_id", _("Anonymous id")),
            ("gov_id_hmac", _("Government id (HMAC)")),
            ("org_registry_hmac", _("Company registry number (HMAC)")),
            ("email_domain", _("E-mail domain")),
            ("wa_jid", _("WhatsApp JID")),
            ("wa_lid", _("WhatsApp LID")),
            ("wa_bsuid", _("WhatsApp business-scoped id")),
        ],
    ),
]


class TargetForm(Form):
    """Finds one target. When the text matches several, the form comes back with a choice between them."""

    kind = forms.ChoiceField(label=_("Find by"), choices=_KINDS)
    value = forms.CharField(label=_("Value"), max_length=512, widget=forms.TextInput({"autocomplete": "off"}))
    scope = forms.CharField(
        label=_("Scope"),
        max_length=256,
        required=False,
        help_text=_(
            "Only for an id that has not been recorded yet. A user id in spans has its source's name as its scope."
        ),
    )

    def target(self, space: Space) -> Target:
        targets = self._candidates(space)
        if len(targets) == 1:
            return targets[0]
        choices = {
            target: _("%(target)s. Conversations: %(count)d")
            % {"target": _described(target), "count": conversation_count(space, target)}
            for target in targets
        }
        return self.ask_which(choices, _("several match, and they may be different people. Choose one"))

    def ask_which(self, choices: dict[Target, str], why: object) -> Target:
        """Returns what was chosen. Until then it adds the question to the form and refuses."""
        if chosen := next((each for each in choices if str(each.key) == self.data.get("chosen")), None):
            return chosen
        self.fields["chosen"] = forms.ChoiceField(
            label=_("Target"),
            choices=[(str(target.key), label) for target, label in choices.items()],
            required=False,
            widget=forms.RadioSelect,
        )
        raise Invalid("chosen", why)

    def _candidates(self, space: Space) -> list[Target]:
        kind, value, scope = (self.cleaned_data[name] for name in ("kind", "value", "scope"))
        if kind in ("conversation", "task"):
            return [(task_target if kind == "task" else conversation_target)(space, value)]
        found = typed_targets(space, value)
        if kind != "typed":
            named = [each for each in found.stored if each.handle and each.handle.type == kind and not scope]
            return named or [_exact_target(space, Handle(cast(HandleType, kind), value, scope or None))]
        if found.stored:
            return found.stored
        if found.unseen and not found.problem:
            return [found.unseen]
        nothing = _(
            "Nothing is stored under this. For what has not arrived yet, choose its kind in “Find by”."
        )
        raise Invalid("", f"{found.problem} {nothing}".strip())


def _exact_target(space: Space, handle: Handle) -> Target:
    try:
        return handle_target(space, handle)
    except Invalid as invalid:
        raise Invalid(invalid.field.removeprefix("handle."), invalid.cause) from None


def _described(target: Target) -> str:
    return f"{TargetKind(target.kind).label} {target.label or target.key.hex[:8]}"


class HoldReasonForm(Form):
    reason = reason_field(_("Such as a case number. It is stored encrypted."))


class HoldForm(TargetForm, HoldReasonForm):
    field_order = ["kind", "value", "scope", "reason"]

    def target(self, space: Space) -> Target:
        target = super().target(space)
        if conversation_count(space, target) or self.data.get("chosen") == str(target.key):
            return target
        anyway = _("Hold whatever arrives later for %(target)s") % {
            "target": target.label or _described(target)
        }
        return self.ask_which({target: anyway}, _("nothing is stored for this target. Check its spelling"))


class Confirmation(Form):
    """Confirms an act that cannot be undone."""

    field_order = ["reason"]
    understood = forms.BooleanField(label=_("I understand that this cannot be undone"))

    @classmethod
    def of(cls, request: Any, **options: Any) -> Any:
        """Asks for a recent sign-in before it is shown, so that the person is rarely stopped after confirming."""
        require_recent_sign_in(request)
        return super().of(request, **options)


class EraseForm(Confirmation):
    reason = reason_field(
        _("Such as the request's ticket number. It outlives the erasure, so leave the person out.")
    )


class DropRangeForm(Form):
    source: forms.ModelChoiceField = forms.ModelChoiceField(None, label=_("Source"), empty_label=None)
    since = forms.DateField(label=_("First day"), widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label=_("Last day"), widget=forms.DateInput({"type": "date"}))
    with_messages = forms.BooleanField(label=_("Also the text of its messages"), required=False)

    def __init__(self, *args: Any, space: Space, **options: Any) -> None:
        super().__init__(*args, **options)
        cast(forms.ModelChoiceField, self.fields["source"]).queryset = space.sources.order_by("name")

    def selection(self) -> Selection:
        """Whole days, in the reader's zone."""
        data = self.cleaned_data
        since, last = (_start_of(data[name], name) for name in ("since", "until"))
        return Selection(data["source"], since, last + timedelta(days=1), data["with_messages"])


class DropForm(Confirmation):
    reason = reason_field(_("What was sent that should not have been. Do not quote it."))


def _start_of(day: date, field: str) -> datetime:
    moment = datetime.combine(day, time.min, timezone.get_current_timezone())
    wire.check_moment(moment, field)
    return moment


def known_target(space: Space, key: str) -> Target:
    """Reads the keyed hash in a link. A key from another space is not found."""
    if target := target_by_key(space, wire.convert(key, UUID, "conversation")):
        return target
    raise NotFound(_("This conversation has expired, or was never recorded."))


def linked_target(request: PageRequest, space: Space) -> Target | None:
    key = request.GET.get("conversation")
    return known_target(space, key) if key else None
