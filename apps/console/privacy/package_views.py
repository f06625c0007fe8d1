from io import BytesIO
from uuid import UUID

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import FileResponse, HttpResponse
from django.shortcuts import redirect, render
from django.urls import path
from django.utils.translation import get_language, gettext
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.console.pages import FORM, POST, PageRequest, page
from apps.console.privacy.forms import TargetForm, linked_target
from apps.conversations.customers import customers_in
from apps.core.db.paging import paginate
from apps.core.errors import NotFound, TooLarge
from apps.privacy.exports import packages
from apps.privacy.exports.removal import delete_package
from apps.privacy.targets import Target, customer_target, keys_of
from apps.spaces.models import Space


class PackageForm(TargetForm):
    language = forms.ChoiceField(
        label=_("Language of the transcript"), choices=settings.LANGUAGES, initial=get_language
    )

    def __init__(self, *args: object, linked: Target | None, **options: object) -> None:
        super().__init__(*args, **options)  # type: ignore[arg-type]
        self.linked = linked
        if linked:
            self.fields = {"language": self.fields["language"]}

    def person(self, space: Space) -> Target:
        """A conversation stands for its customer, or for itself if its sender named none."""
        found = self.linked or self.target(space)
        people = [] if found.is_handle else list(map(customer_target, customers_in(space, keys_of([found]))))
        if len(people) <= 1:
            return people[0] if people else found
        choices = {person: person.label for person in people}
        return self.ask_which(
            choices, gettext("several handles were seen in this conversation. Choose who is asking")
        )


@page(Action.HOLD_AND_ERASE, FORM)
def package_list(request: PageRequest, space: Space) -> HttpResponse:
    """Posting to it makes a package."""
    linked = linked_target(request, space)
    form = PackageForm.of(request, linked=linked)
    if form.is_valid():
        with form.showing_refusals():
            try:
                packages.make_package(
                    space,
                    form.person(space),
                    language=form.cleaned_data["language"],
                    referred=linked.key if linked else None,
                    actor=request.person.actor,
                )
            except (NotFound, TooLarge) as refusal:
                form.add_error(None, refusal.detail)
            else:
                messages.success(request, _("The package is ready. Read it before you send it on."))
                return redirect("packages", space.slug)
    listed = paginate(packages.live_packages(space), packages.NEWEST_PACKAGES, request.GET.get("cursor"))
    return render(request, "privacy/packages.html", {"form": form, "linked": linked, "page": listed})


@page(Action.HOLD_AND_ERASE, POST)
def package_download(request: PageRequest, space: Space, package_id: UUID) -> FileResponse:
    file = packages.download(space, package_id, actor=request.person.actor)
    return FileResponse(BytesIO(file.data), as_attachment=True, filename=file.name)


@page(Action.HOLD_AND_ERASE, POST)
def package_delete(request: PageRequest, space: Space, package_id: UUID) -> HttpResponse:
    delete_package(space, packages.package_in(space, package_id).id, actor=request.person.actor)
    messages.success(request, _("The package is deleted, and its link no longer works."))
    return redirect("packages", space.slug)


urlpatterns = [
    path("s/<slug:space>/data-requests/", package_list, name="packages"),
    path(
        "s/<slug:space>/data-requests/<uuid:package_id>/download/", package_download, name="package_download"
    ),
    path("s/<slug:space>/data-requests/<uuid:package_id>/delete/", package_delete, name="package_delete"),
]
