"""An inventory in plain words, for its pages and for the exported summary."""

from itertools import groupby
from typing import Any

from django.utils.translation import gettext_lazy as _
from msgspec import structs

from apps.reviews.entries import Entry, Gap, Right

KINDS = {"person": _("Person"), "service_account": _("Service account"), "token": _("Token"), "key": _("Key")}
_GAPS = {
    "before_start": _("The console had no accounts yet on that day."),
    "no_roles": _("Accounts that are left out because they hold no role: %(count)s."),
    "last_use": _(
        "Entries whose last use is not known: %(count)s. Before version 0.3.0 the console kept only the latest "
        "sign-in of a person and the latest use of a key, and nothing about the use of tokens."
    ),
    "damaged_receipts": _(
        "Receipts about people that fail their check, and were not used: %(count)s. Lists of earlier days may "
        "be wrong."
    ),
    "unexplained_roles": _(
        "Accounts whose present access the receipts do not explain: %(count)s. The database was changed "
        "outside the console, and lists of earlier days may be wrong."
    ),
    "scim": _(
        "SCIM is on. Its token can add and deactivate people and give the mapped roles. It is not listed, because "
        "only the operator can change it."
    ),
    "pending_requests": _(
        "Requests that were waiting for a second person: %(count)s. Their roles and keys gave no access yet, and "
        "are not listed."
    ),
    "restored": _(
        "A backup was restored after that day. Changes made between the backup and its restore are not known."
    ),
}


def gap_words(gaps: list[Gap]) -> list[str]:
    return [str(_GAPS[gap.code]) % {"count": gap.count} for gap in gaps]


def right_name(right: Right) -> str:
    return f"{right.name} ({right.source})" if right.source else right.name


def row_of(entry: Entry) -> dict[str, Any]:
    """Rights that were given together share a line."""
    together = [list(same) for _given, same in groupby(entry.rights, _how_given)]
    rights = [{"names": ", ".join(map(right_name, same)), "given": same[0]} for same in together]
    return {"entry": entry, "kind": KINDS[entry.kind], "rights": rights}


def _how_given(right: Right) -> Right:
    return structs.replace(right, name="", source=None)
