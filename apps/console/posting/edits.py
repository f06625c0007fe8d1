"""Keeps a form from overwriting a change that its user has not seen."""

import json
from collections.abc import Callable
from functools import wraps
from typing import Any

import msgspec
from django import forms
from django.db import transaction
from django.http import HttpRequest, HttpResponseBase
from django.utils.translation import gettext as _

from apps.approvals.merging import merge_sets
from apps.console.forms import Form
from apps.core.db.locks import lock
from apps.core.errors import Invalid

View = Callable[..., HttpResponseBase]
# By field name, its values as a browser would post them.
Values = dict[str, list[str]]


def one_editor_at_a_time(view: View) -> View:
    """Makes reading the current values, comparing them and saving one step."""

    @wraps(view)
    def locked(request: HttpRequest, **path: Any) -> HttpResponseBase:
        if request.method != "POST":
            return view(request, **path)
        with transaction.atomic():
            lock(f"edit:{request.path}")
            return view(request, **path)

    return locked


class EditForm(Form):
    """Its `initial` is what is stored now. It carries the values that it was opened with, to compare with those.

    If they differ, it is refused and shown again with the other person's changes merged into what was typed.
    """

    seen = forms.CharField(widget=forms.HiddenInput, required=False)

    def get_initial_for_field(self, field: forms.Field, field_name: str) -> Any:
        if field_name == "seen":
            return json.dumps(self._stored())
        return super().get_initial_for_field(field, field_name)

    def full_clean(self) -> None:
        conflicts = self._take_in_changes() if self.is_bound else []
        super().full_clean()
        if self.is_bound:
            self.cleaned_data.pop("seen", None)
        for conflict in conflicts:
            self.add_error(None, conflict)

    def _stored(self) -> Values:
        return {
            name: _as_posted(self.fields[name].prepare_value(value))
            for name, value in self.initial.items()
            if name in self.fields
        }

    def _take_in_changes(self) -> list[str]:
        stored, seen = self._stored(), self._seen()
        if not (changed := [name for name in stored if seen.get(name, stored[name]) != stored[name]]):
            return []
        names = ", ".join(str(self[name].label) for name in changed)
        conflicts = [
            _(
                "Nothing was saved: someone changed this while you had it open (%(names)s). "
                "The form now has their change too. Check it, and save again."
            )
            % {"names": names}
        ]
        self.data = data = self.data.copy()  # type: ignore[attr-defined]
        data["seen"] = json.dumps(stored)
        for name in changed:
            was, now, typed = seen[name], stored[name], _as_posted(data.getlist(name))
            if getattr(self.fields[name].widget, "allow_multiple_selected", False):
                data.setlist(name, merge_sets(was, typed, now))
            elif typed == was:
                data.setlist(name, now)
            elif typed != now:
                both = _("You both changed “%(name)s”. Saving replaces their value, “%(value)s”.")
                conflicts.append(both % {"name": self[name].label, "value": ", ".join(now)})
        return conflicts

    def _seen(self) -> Values:
        try:
            return msgspec.json.decode(self.data.get("seen") or "{}", type=Values)
        except msgspec.DecodeError:
            raise Invalid("seen", _("open the page again, and use its form")) from None


def _as_posted(value: Any) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    texts = (
        "on" if one is True else str(one) for one in values if one is not False and one not in (None, "")
    )
    return sorted(text.replace("\r\n", "\n") for text in texts)
