from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from apps.console.pages import PageRequest, page
from apps.console.posting import unsent


@page(None)
def unsent_form(request: PageRequest, token: str) -> HttpResponse:
    return render(request, "posting/unsent.html", {"unsent": unsent.find(request, token), "token": token})


urlpatterns = [path("account/unsent/<slug:token>/", unsent_form, name="unsent_form")]
