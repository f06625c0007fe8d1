from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django import forms
from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from apps.core.errors import Conflict, Forbidden, Invalid


class Renderer(TemplatesSetting):
    form_template_name = "components/form.html"
    field_template_name = "components/field.html"


class Form(forms.Form):
    @classmethod
    def of(cls, request: HttpRequest, **options: Any) -> Any:
        """Returns the form bound to the posted data, or an unbound form if the request is not a POST."""
        posted = request.method == "POST"
        return cls(request.POST if posted else None, request.FILES if posted else None, **options)

    @contextmanager
    def showing_refusals(self) -> Iterator[None]:
        """Puts a service's refusal on the form, which keeps what the person typed."""
        try:
            yield
        except Invalid as invalid:
            name = invalid.field.removeprefix("document.").partition("[")[0].partition(".")[0]
            if name in self.fields:
                self.add_error(name, f"{capfirst(invalid.cause)}.")
            else:
                self.add_error(None, invalid.detail)
        except (Conflict, Forbidden) as refusal:
            self.add_error(None, refusal.detail)


def reason_field(help_text: Any = "", *, required: bool = True) -> forms.CharField:
    return forms.CharField(
        label=_("Reason"),
        min_length=3,
        max_length=1000,
        required=required,
        help_text=help_text,
        widget=forms.Textarea({"rows": 2}),
    )


class ReasonForm(Form):
    reason = reason_field()


class LinesField(forms.CharField):
    """A list, typed one item a line."""

    widget = forms.Textarea({"rows": 2})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()]
