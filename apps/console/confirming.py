"""A confirmation page, which says what an action will do, asks for any input, and then performs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from apps.console.forms import Form


@dataclass(frozen=True)
class Confirmation:
    heading: str
    consequences: list[str]
    button: str
    back_url: str
    back_label: str
    dangerous: bool = False

    def respond(self, request: HttpRequest, form: Form, act: Callable[..., HttpResponse]) -> HttpResponse:
        """Calls `act` with the form's fields as keyword arguments if the form is valid, or else shows the
        page.
        """
        if form.is_valid():
            with form.showing_refusals():
                return act(**form.cleaned_data)
        context: dict[str, Any] = {"confirmation": self, "form": form}
        return render(request, "components/confirmation_page.html", context)
