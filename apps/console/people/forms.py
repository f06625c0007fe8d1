from collections import defaultdict
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django import forms
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy as _

from apps.access.bindings import Binding
from apps.access.models import User
from apps.access.rules import SERVICE_ROLES, Role
from apps.access.services.tokens import DEFAULT_DAYS
from apps.console.forms import Form, reason_field
from apps.console.people.wording import WHOLE_ORGANISATION, place_name
from apps.console.posting.edits import EditForm
from apps.spaces.models import Source, Space
from apps.spaces.selectors import all_spaces

# The roles that can be given on a space or the organisation. The vendor role is given on sources instead.
PLACED_ROLES = [role for role in Role if role != Role.VENDOR]


class SpaceField(forms.ModelChoiceField):
    def label_from_instance(self, obj: Space) -> str:
        return place_name(obj)


class SourcesField(forms.ModelMultipleChoiceField):
    widget = forms.CheckboxSelectMultiple

    def __init__(self, **options: Any) -> None:
        sources = Source.objects.select_related("space__project").order_by("space__slug", "name")
        super().__init__(sources, required=False, **options)

    def label_from_instance(self, obj: Source) -> str:
        name = _("%(source)s, revoked") % {"source": obj.name} if obj.revoked_at else obj.name
        return f"{name} ({place_name(obj.space)})"


def _vendor_bindings(sources: Sequence[Source]) -> list[Binding]:
    by_space = defaultdict(list)
    for source in sources:
        by_space[source.space_id].append(source.id)
    return [Binding(Role.VENDOR, space_id, source_ids) for space_id, source_ids in by_space.items()]


class InviteForm(Form):
    email = forms.EmailField(label=_("E-mail address"))
    role = forms.ChoiceField(label=_("Role"), choices=Role.choices, initial=Role.SECURITY)
    space = SpaceField(all_spaces(), label=_("Where"), required=False, empty_label=WHOLE_ORGANISATION)
    sources = SourcesField(label=_("Its sources"))

    def clean(self) -> None:
        if self.cleaned_data.get("role") == Role.VENDOR and not self.cleaned_data.get("sources"):
            self.add_error("sources", _("Choose the sources that this vendor may see."))

    def bindings(self) -> list[Binding]:
        typed = self.cleaned_data
        if typed["role"] == Role.VENDOR:
            return _vendor_bindings(typed["sources"])
        return [Binding(Role(typed["role"]), typed["space"] and typed["space"].id)]


class ServiceAccountForm(Form):
    name = forms.CharField(label=_("Name"), max_length=64, help_text=_("Such as settings-ci."))
    role = forms.ChoiceField(
        label=_("Role"), choices=[choice for choice in Role.choices if choice[0] in SERVICE_ROLES]
    )
    space = SpaceField(all_spaces(), label=_("Where"), required=False, empty_label=WHOLE_ORGANISATION)

    def bindings(self) -> list[Binding]:
        typed = self.cleaned_data
        return [Binding(Role(typed["role"]), typed["space"] and typed["space"].id)]


class RolesForm(EditForm):
    """A grid of checkboxes, with a row for each place and a column for each role.

    A box's value is `role:space id`. The id is empty for the whole organisation.
    """

    roles = forms.MultipleChoiceField(label=_("Roles"), required=False)
    sources = SourcesField(
        label=_("Vendor of"), help_text=_("A vendor sees only these sources and their totals.")
    )
    reason = reason_field(_("Optional. It goes into their access history."), required=False)

    def __init__(self, *args: Any, held: Sequence[Binding]) -> None:
        super().__init__(*args)
        self.initial = {
            "roles": [_box(binding.role, binding.space_id) for binding in held],
            "sources": [source_id for binding in held for source_id in binding.source_ids],
        }
        self.places = {None: place_name(None)} | {space.id: place_name(space) for space in all_spaces()}
        self.boxes = {
            _box(role, space_id): Binding(role, space_id) for space_id in self.places for role in PLACED_ROLES
        }
        self.fields["roles"].choices = [(box, box) for box in self.boxes]  # type: ignore[attr-defined]

    def grid(self) -> list[tuple[str, list[tuple[Role, str]]]]:
        return [
            (name, [(role, _box(role, space_id)) for role in PLACED_ROLES])
            for space_id, name in self.places.items()
        ]

    def clean(self) -> None:
        if not self.errors and not self.bindings():
            raise ValidationError(_("Choose at least one role. To take all access away, deactivate them."))

    def bindings(self) -> list[Binding]:
        typed = self.cleaned_data
        return [self.boxes[box] for box in typed["roles"]] + _vendor_bindings(typed["sources"])


def _box(role: Role, space_id: UUID | None) -> str:
    return f"{role.value}:{space_id or ''}"


class TokenForm(Form):
    label = forms.CharField(label=_("Label"), max_length=256, help_text=_("What it is for."))
    space = SpaceField(Space.objects.none(), label=_("Space"), empty_label=None)
    days = forms.TypedChoiceField(
        label=_("Expires"),
        coerce=int,
        initial=DEFAULT_DAYS,
        choices=[
            (1, _("In a day")),
            (7, _("In 7 days")),
            (30, _("In 30 days")),
            (90, _("In 90 days")),
            (365, _("In a year")),
        ],
    )

    def __init__(self, *args: Any, spaces: Sequence[Space]) -> None:
        super().__init__(*args)
        self.fields["space"].queryset = all_spaces().filter(id__in=[space.id for space in spaces])  # type: ignore[attr-defined]


class InvitationForm(Form):
    email = forms.EmailField(label=_("E-mail address"), widget=forms.EmailInput({"autocomplete": "username"}))
    password = forms.CharField(
        label=_("Password"),
        strip=False,
        max_length=1024,
        help_text=_("At least 12 characters."),
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    password_again = forms.CharField(
        label=_("Password again"), strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

    def clean_password(self) -> str:
        validate_password(self.cleaned_data["password"], User(email=self.cleaned_data.get("email", "")))
        return self.cleaned_data["password"]

    def clean(self) -> None:
        typed = self.cleaned_data
        if "password" in typed and typed.get("password_again") != typed["password"]:
            self.add_error("password_again", _("The two passwords differ."))
