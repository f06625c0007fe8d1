"""Forms that confirm what cannot be undone. They ask for a recent sign-in."""

from typing import Any

from apps.console.forms import Form
from apps.console.pages import PageRequest, require_recent_sign_in
from apps.core.vault import ORGANISATION, vault_of

_PLACE = "confirmation"


def confirmed(request: PageRequest, form_class: type[Form]) -> Any:
    """The form, which is valid only after a recent sign-in.

    A request waits in the session while its sender signs in again, so its reason waits there encrypted.
    """
    if request.method != "POST":
        return form_class()
    vault, posted = vault_of(ORGANISATION), request.POST.copy()
    if sealed := request.META.get("sealed_reason"):
        posted["reason"] = vault.decrypt(bytes.fromhex(sealed), _PLACE).decode()
    form = form_class(posted)
    if form.is_valid():
        request.META["sealed_reason"] = vault.encrypt(posted["reason"].encode(), _PLACE).hex()  # type: ignore[union-attr]
        request.POST = posted.copy()  # type: ignore[assignment]
        del request.POST["reason"]
        require_recent_sign_in(request)
    return form
