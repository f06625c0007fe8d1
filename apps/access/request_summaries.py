"""Says in one line what a request asks for."""

from django.utils.translation import gettext as _

from apps.access.bindings import Binding, bindings_in
from apps.access.models import AccessRequest

Kind = AccessRequest.Kind


def summary_of(request: AccessRequest) -> str:
    if source := request.source:
        return _("Release more history by changing the source %(source)s") % {"source": source.name}
    if key := request.key:
        words = _("Issue a key with the admin scope for %(source)s")
        return words % {"source": key.source.name}
    names = {
        "who": request.subject,
        "author": request.author,
        "roles": ", ".join(_role_name(binding, request) for binding in bindings_in(request.roles)),
    }
    summaries = {
        Kind.ROLES: _("Give %(who)s: %(roles)s"),
        Kind.LINK: _("Issue a password link for %(who)s"),
        Kind.SECOND_FACTOR: _("Reset the second factor of %(who)s"),
        Kind.REACTIVATION: _("Reactivate %(who)s"),
        Kind.SSO_UNLINK: _("Unlink %(who)s from single sign-on"),
        Kind.CONFIRMATION: _("Confirm that %(who)s is not held by %(author)s"),
    }
    return summaries[Kind(request.kind)] % names


def _role_name(binding: Binding, request: AccessRequest) -> str:
    if not binding.space_id:
        return _("%(role)s on the whole organisation") % {"role": binding.role.label}
    [space] = [consent.space for consent in request.consents.all() if consent.space_id == binding.space_id]
    return _("%(role)s on %(project)s") % {"role": binding.role.label, "project": space.project.name}
