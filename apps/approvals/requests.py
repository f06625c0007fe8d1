"""Who sees a request, who can decide it, and who hears of it."""

from datetime import timedelta
from uuid import UUID

from django.db.models import Prefetch, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access import two_person
from apps.access.bindings import bindings_in, bindings_of
from apps.access.gate import Person
from apps.access.models import AccessChange, AccessRequest, Consent, User
from apps.access.rules import APPROVING_ROLES
from apps.access.selectors import holders
from apps.access.ties import Ties
from apps.core.errors import NotFound
from apps.spaces.models import Space

# A reviewer whose role was taken away this recently is still told of a request that will apply by itself.
FORMER_REVIEWERS = timedelta(days=30)


def all_requests() -> QuerySet[AccessRequest]:
    consents = Consent.objects.select_related("space__project", "given_by").order_by("space__slug")
    found = AccessRequest.objects.select_related("author", "subject", "key__source__space", "source__space")
    return found.prefetch_related(Prefetch("consents", consents))


def requests_for(person: Person) -> QuerySet[AccessRequest]:
    """A request is seen by its author, the person whom it is about, and the approvers of its spaces."""
    spaces = [space.id for space in person.spaces if person.roles_in(space) & APPROVING_ROLES]
    in_their_spaces = Consent.objects.filter(space_id__in=spaces).values("request_id")
    return all_requests().filter(Q(id__in=in_their_spaces) | Q(author=person.user) | Q(subject=person.user))


def requests_in(person: Person, space: Space) -> QuerySet[AccessRequest]:
    """People belong to the organisation, so its own approvers see requests about them from any space."""
    reach = Q(id__in=Consent.objects.filter(space=space).values("request_id"))
    if person.roles_in(None) & APPROVING_ROLES:
        reach |= Q(subject__isnull=False)
    return requests_for(person).filter(reach)


def request_among(found: QuerySet[AccessRequest], request_id: UUID) -> AccessRequest:
    if request := found.filter(id=request_id).first():
        return request
    raise NotFound(_("There is no such request."))


def deciders_of(request: AccessRequest) -> list[User]:
    """Returns who can give an approval that it still waits for."""
    if not request.is_pending:
        return []
    ties, waiting = Ties(), [consent for consent in request.consents.all() if not consent.given_by_id]
    found = {user for consent in waiting for user in two_person.deciders(request, consent.space, ties)}
    return sorted(found, key=lambda user: user.email)


def reviewers_of(request: AccessRequest) -> set[UUID]:
    """Returns every admin and reviewer of its spaces, with those who lately lost that role or their access."""
    spaces = [consent.space for consent in request.consents.all()]
    since = timezone.now() - FORMER_REVIEWERS
    changes = AccessChange.objects.filter(kind="roles_changed", at__gt=since).values_list("user_id", "detail")
    former = [(user_id, bindings_in(detail["before"])) for user_id, detail in changes]
    former += bindings_of(User.objects.filter(deactivated_at__gt=since)).items()
    return {user.id for space in spaces for user in holders(space, APPROVING_ROLES)} | {
        user_id
        for user_id, held in former
        if two_person.reached_by([binding for binding in held if binding.role in APPROVING_ROLES], spaces)
    }
