"""Works out which accounts one person could be holding, so that they never count as two people."""

from collections import defaultdict
from collections.abc import Iterable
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
        found, fresh = set(), set(user_ids)
        while fresh:
            found |= fresh
            holders = {
                holder_id
                for user_id in fresh
                for holder_id, cleared_in in self._holders[user_id]
                if str(space.id) not in cleared_in
            }
            fresh = holders - found
        return found

    def join(self, user_id: UUID, other_ids: Iterable[UUID], space: Space) -> bool:
        """Says whether one person could be holding both this account and one of the others."""
        return not self.hands_on([user_id], space).isdisjoint(self.hands_on(other_ids, space))

    @cached_property
    def _holders(self) -> dict[UUID, list[tuple[UUID, list[str]]]]:
        holders = defaultdict(list)
        for user_id, holder_id, cleared_in in Tie.objects.values_list("user_id", "holder_id", "cleared_in"):
            holders[user_id].append((holder_id, cleared_in))
        resets = AccessChange.objects.filter(
            kind__in=CREDENTIAL_RESETS,
            at__gt=timezone.now() - RESET_COOLING_OFF,
            # The operator and the jobs have names for ids, and hold no account.
            actor_id__regex=r"^[0-9a-f-]{36}$",
        )
        for user_id, actor_id in resets.values_list("user_id", "actor_id"):
            holders[user_id].append((UUID(actor_id), []))
        return holders
