from uuid import UUID

from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.approvals.selectors import diff_for
from apps.core.errors import Conflict
from apps.spaces.documents import Policy
from apps.spaces.models import Space


def policy_under(person: Person, space: Space, diff_id: UUID | None) -> Policy:
    """The `policy` document that a pending diff proposes, or with no diff the one in force."""
    if not diff_id:
        return space.policy
    diff = diff_for(person, space, diff_id)
    if diff.type != "policy" or not diff.is_open:
        raise Conflict(_("Only a diff of the recall policy that can still be approved can be simulated."))
    return diff.sides[1]
