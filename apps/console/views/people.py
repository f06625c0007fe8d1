from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.bindings import Binding, bindings_of
from apps.access.models import User
from apps.access.rules import Action, Role
from apps.access.services.invitations import invite
from apps.console.forms import Form
from apps.console.navigation import Entry
from apps.console.pages import FORM, PageRequest, page
from apps.core.links import public_url


class InviteForm(Form):
    email = forms.EmailField(label=_("E-mail address"))
    role = forms.ChoiceField(label=_("Role"), choices=Role.choices[:-1], initial=Role.SECURITY)


@page(Action.READ_PEOPLE, FORM)
def people(request: PageRequest) -> HttpResponse:
    form, link = InviteForm.of(request), None
    if form.is_valid():
        request.person.require(Action.MANAGE_ORGANISATION, None)
        typed = form.cleaned_data
        with form.showing_refusals():
            link = (
                public_url(request)
                + invite(typed["email"], [Binding(Role(typed["role"]))], actor=request.person.actor)[1].path
            )
            form = InviteForm()
    users = list(User.objects.order_by("email"))
    bindings = bindings_of(users)
    rows = [(user, bindings[user.id]) for user in users]
    return render(request, "people/list.html", {"form": form, "link": link, "rows": rows})


urlpatterns = [path("people/", people, name="people")]
NAVIGATION = [Entry("organisation", 10, _("People"), "users", "people", Action.READ_PEOPLE, in_space=False)]
