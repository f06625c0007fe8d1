from uuid import UUID

from django.db.models import QuerySet
from django.utils.translation import gettext as _

from apps.access.gate import Person
from apps.approvals import policy
from apps.approvals.models import Diff
from apps.core.errors import NotFound
from apps.spaces.models import Space

NEWEST_FIRST = ("-created_at", "-id")


def diffs_for(person: Person, space: Space) -> QuerySet[Diff]:
    return space.diffs.filter(type__in=policy.readable_types(person, space)).select_related(
        "author", "decided_by"
    )


def diff_for(person: Person, space: Space, diff_id: UUID) -> Diff:
    diff = space.diffs.select_related("author", "decided_by").filter(id=diff_id).first()
    if not diff:
        raise NotFound(_("There is no such diff in this space."))
    policy.require_reader(person, space, diff.type)
    return diff
