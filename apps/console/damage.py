from collections.abc import Sequence

from django.contrib import messages
from django.http import HttpRequest
from django.utils.translation import gettext as _


def warn_of_unkept(request: HttpRequest, turn_ids: Sequence[str]) -> None:
    if turn_ids:
        warning = _("These turns are damaged, and could not be kept: %(turn_ids)s. Tell security.")
        messages.warning(request, warning % {"turn_ids": ", ".join(turn_ids)})
