"""Works out which accounts one person could be holding, so that they never count as two people."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import timedelta
from uuid import UUID

from django.utils import timezone
from django.utils.functional import cached_property

from apps.access.models import AccessChange, Tie
from apps.spaces.models import Space

CREDENTIAL_RESETS = ("password_reset", "second_factor_reset", "sso_unlinked")
RESET_COOLING_OFF = timedelta(days=7)


class Ties:
    """Reads the ties once, when first asked. Make a new one after anything that changes them.

    An account is tied to whoever was shown its password link, until a second person confirms whose it is.
    For 7 days it is also tied to whoever reset its credentials, even if the reset was approved.
    """

    def hands_on(self, user_ids: Iterable[UUID], space: Space) -> set[UUID]:
        """Returns these accounts, and every account whose owner could be holding one of them."""
        return _reach(
            user_ids,
            lambda user_id: [
                *self._resetters[user_id],
                *(tie.holder_id for tie in self._ties[user_id] if tie.holds_in(space)),
            ],
        )

    def join(self, user_id: UUID, other_ids: Iterable[UUID], space: Space) -> bool:
        """Says whether one person could be holding both this account and one of the others."""
        return not self.hands_on([user_id], space).isdisjoint(self.hands_on(other_ids, space))

    def join_by_a_reset(self, user_id: UUID, other_ids: Iterable[UUID]) -> bool:
        """Like `join`, counting only the resets of the last 7 days."""
        resetters_of = self._resetters.__getitem__
        return not _reach([user_id], resetters_of).isdisjoint(_reach(other_ids, resetters_of))

    @cached_property
    def _ties(self) -> dict[UUID, list[Tie]]:
        ties = defaultdict(list)
        for tie in Tie.objects.only("user_id", "holder_id", "cleared_in"):
            ties[tie.user_id].append(tie)
        return ties

    @cached_property
    def _resetters(self) -> dict[UUID, list[UUID]]:
        resetters = defaultdict(list)
        resets = AccessChange.objects.filter(
            kind__in=CREDENTIAL_RESETS,
            at__gt=timezone.now() - RESET_COOLING_OFF,
            # The operator and the jobs have names for ids, and hold no account.
            actor_id__regex=r"^[0-9a-f-]{36}$",
        )
        for user_id, actor_id in resets.values_list("user_id", "actor_id"):
            resetters[user_id].append(UUID(actor_id))
        return resetters


def _reach(user_ids: Iterable[UUID], holders_of: Callable[[UUID], list[UUID]]) -> set[UUID]:
    found, fresh = set(), set(user_ids)
    while fresh:
        found |= fresh
        fresh = {holder_id for user_id in fresh for holder_id in holders_of(user_id)} - found
    return found
