"""The product's routes and one more, which no real installation loads."""

from allauth.account.adapter import get_adapter
from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.utils.crypto import constant_time_compare
from django.utils.translation import gettext as _

from apps.access.models import User
from apps.core.errors import NotFound
from apps.demo.company import SLUG, email_of
from apps.demo.folder import demo_secret
from niadra_console import urls as product


def enter(request: HttpRequest, secret: str, role: str) -> HttpResponse:
    user = User.objects.filter(email=email_of(role), is_active=True).first()
    if not (user and constant_time_compare(secret, demo_secret())):
        raise NotFound(_("This is not one of the links that the demo printed."))
    logout(request)
    get_adapter(request).login(request, user)
    return redirect("space", SLUG)


urlpatterns = [path("demo/<slug:secret>/<slug:role>", enter), *product.urlpatterns]
