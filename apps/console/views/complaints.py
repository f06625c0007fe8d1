from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.console.forms import Form
from apps.console.navigation import Entry
from apps.console.pages import FORM, PageRequest, page
from apps.conversations.selectors import conversation_key
from apps.spaces.models import Space
from apps.turns.keeping import promote


class PromoteForm(Form):
    conversation_id = forms.CharField(label=_("Conversation id"), max_length=512)


@page(Action.PROMOTE, FORM)
def complaints(request: PageRequest, space: Space) -> HttpResponse:
    form, result = PromoteForm.of(request), None
    if form.is_valid():
        key = conversation_key(space, form.cleaned_data["conversation_id"])
        result = promote(space, conversation_key=key, reason="complaint", actor=request.person.actor)
    return render(request, "complaints/desk.html", {"form": form, "result": result})


urlpatterns = [path("s/<slug:space>/complaints/", complaints, name="complaints")]
NAVIGATION = [Entry("observe", 30, _("Complaints"), "life-buoy", "complaints", Action.PROMOTE)]
