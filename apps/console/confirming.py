"""A page that says what an act will do, takes what it needs, and then does it."""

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
        """`act` takes the form's fields by name."""
        if form.is_valid():
            with form.showing_refusals():
                return act(**form.cleaned_data)
        context: dict[str, Any] = {"confirmation": self, "form": form}
        return render(request, "components/confirmation_page.html", context)
