from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.utils.translation import gettext_lazy as _

from apps.access.rules import Action
from apps.console.forms import Form
from apps.console.pages import FORM, PageRequest, page
from apps.console.posting.edits import EditForm, one_editor_at_a_time
from apps.spaces.models import Project, Space
from apps.spaces.services.projects import DEFAULT_REGION, create_project, rename_project


class ProjectForm(Form):
    name = forms.CharField(
        label=_("Project name"), max_length=256, help_text=_("Such as “Customer support”.")
    )
    slug = forms.CharField(
        label=_("Slug"),
        required=False,
        help_text=_("Goes into addresses and keys. Made from the name if empty."),
    )
    region = forms.CharField(
        label=_("Region"), initial=DEFAULT_REGION, help_text=_("Only a label in keys. It moves no data.")
    )


class ProjectSettingsForm(EditForm):
    name = forms.CharField(label=_("Project name"), max_length=256)


@page(Action.MANAGE_ORGANISATION, FORM)
def projects(request: PageRequest) -> HttpResponse:
    form = ProjectForm.of(request)
    if form.is_valid():
        with form.showing_refusals():
            project = create_project(**form.cleaned_data, actor=request.person.actor)
            return redirect("setup", project.spaces.get(environment=Space.Environment.SANDBOX).slug)
    return render(request, "projects/list.html", {"form": form})


@page(Action.MANAGE_ORGANISATION, FORM)
@one_editor_at_a_time
def project_settings(request: PageRequest, project_id: UUID) -> HttpResponse:
    project = get_object_or_404(Project, id=project_id)
    form = ProjectSettingsForm.of(request, initial={"name": project.name})
    if form.is_valid():
        with form.showing_refusals():
            rename_project(project, form.cleaned_data["name"], actor=request.person.actor)
            messages.success(request, _("The project is saved."))
            return redirect("projects")
    return render(request, "projects/settings.html", {"form": form, "project": project})


urlpatterns = [
    path("projects/<uuid:project_id>/", project_settings, name="project_settings"),
    path("projects/", projects, name="projects"),
]
