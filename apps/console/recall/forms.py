from functools import partial
from typing import Any

from django import forms
from django.db.models import Min
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from apps.approvals.changes import LEVEL_NAMES
from apps.approvals.selectors import open_diffs
from apps.console.privacy.forms import TargetForm
from apps.console.sources.wording import AUDIENCE_NAMES
from apps.conversations.customers import links_of
from apps.conversations.handles import Handle, handle_key
from apps.conversations.models import HandleLink
from apps.conversations.selectors import open_handle
from apps.core.damage import readable
from apps.core.errors import Invalid
from apps.privacy.targets import Target, keys_of
from apps.recall.packs import SIZES
from apps.recall.person import MOST_HANDLES, usual_spelling
from apps.recall.simulation import imagined_reader
from apps.spaces.documents import Policy
from apps.spaces.models import Source, Space


class SimulationForm(TargetForm):
    reader = forms.ChoiceField(label=_("Reader"))
    purpose = forms.CharField(
        label=_("Its purpose"),
        max_length=256,
        required=False,
        help_text=_("Leave it empty for every purpose."),
    )
    vendor = forms.CharField(label=_("Its vendor"), max_length=256, required=False)
    verification = forms.ChoiceField(label=_("Proved so far"), choices=LEVEL_NAMES)
    view = forms.ChoiceField(
        label=_("Size of the pack"), choices=[(name, name) for name in SIZES], initial="chat"
    )
    diff = forms.ChoiceField(label=_("Policy"), required=False)

    def __init__(self, *args: Any, space: Space, **options: Any) -> None:
        super().__init__(*args, **options)
        self.space = space
        self.sources = {
            str(source.id): source for source in space.sources.filter(revoked_at=None).order_by("name")
        }
        del self.fields["kind"], self.fields["scope"]
        self.fields["value"].label = _("Customer")
        self.fields["value"].help_text = _("Any phone, e-mail or id")
        self.fields["reader"].choices = [  # type: ignore[attr-defined]
            (_("Sources"), [(key, source.name) for key, source in self.sources.items()]),
            (_("A new source"), list(AUDIENCE_NAMES.items())),
        ]
        pending = [
            (str(diff.id), _("Proposed: %(reason)s") % {"reason": Truncator(diff.reason).chars(60)})
            for diff in open_diffs(space, "policy")
        ]
        self.fields["diff"].choices = [("", _("In force")), *pending]  # type: ignore[attr-defined]

    def clean(self) -> None:
        self.cleaned_data |= {"kind": "typed", "scope": ""}

    def customer(self) -> Handle:
        """A handle as agents send it, since an id that looks like an address has a history of its own.

        The id of a conversation stands for its customer.
        """
        found = self.target(self.space)
        if found.handle:
            links = links_of([found.key])
        else:
            links = HandleLink.objects.filter(conversation_id__in=keys_of([found]))
        one_of_each = links.values("handle_key").annotate(first=Min("id")).values("first")[:MOST_HANDLES]
        stored = readable(HandleLink.objects.filter(id__in=one_of_each), partial(open_handle, self.space))
        handles = list(dict.fromkeys(usual_spelling(handle) for _link, handle in stored))
        if found.handle and all(handle.type == found.handle.type for handle in handles):
            return found.handle
        if not handles:
            raise Invalid("value", _("this conversation names no customer, so none of it is ever recalled"))
        choices = {
            Target(
                "handle", handle_key(self.space, one), handle=one
            ): f"{one.value} ({one.scope or one.type})"
            for one in handles
        }
        why = _("agents send several handles for this, each with its own history. Choose one")
        chosen = self.ask_which(choices, why).handle if len(handles) > 1 else handles[0]
        assert chosen
        return chosen

    def chosen_reader(self, policy: Policy) -> Source:
        typed = self.cleaned_data
        purposes = [typed["purpose"]] if typed["purpose"] else [rule.purpose for rule in policy.rules]
        return self.sources.get(typed["reader"]) or imagined_reader(
            self.space, typed["reader"], purposes, typed["vendor"]
        )
