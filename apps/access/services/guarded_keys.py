"""Issues keys on a person's behalf. Under the two-person rule, one with the `admin` scope waits for approval."""

from collections.abc import Callable

from django.db import transaction

from apps.access.gate import Person
from apps.access.models import AccessRequest
from apps.access.services import requests, rule
from apps.core.db.locks import lock
from apps.spaces.models import Key, Space
from apps.spaces.services.keys import IssuedKey


@transaction.atomic
def hand_out(issue: Callable[[], IssuedKey], *, person: Person) -> IssuedKey:
    """Runs `issue`, which issues or rotates a key. A rotation gives a new secret, so it is guarded too."""
    lock("people")
    issued = issue()
    key = issued.key
    space = Space.objects.get(id=key.source.space_id)
    if "admin" in key.scopes and space.two_person_since:
        key.awaits_approval = True
        key.save(update_fields=["awaits_approval"])
        requests.open_request(requests.Kind.KEY, [space], author=person.user, key=key, actor=person.actor)
        rule.keep_up()
    return issued


def request_for(key: Key) -> AccessRequest | None:
    return requests.pending(key=key).first() if key.awaits_approval else None
