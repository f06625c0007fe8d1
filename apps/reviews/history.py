"""Works out from the receipts what each account held at a given time.

Every release has written a receipt with each change of roles, and unlike the tables they cannot be changed
unnoticed.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

import msgspec

from apps.access.bindings import Binding
from apps.audit.models import Receipt
from apps.core.crypto.vault import ORGANISATION

# A role, and the id of the space or source that it is on, or None for the whole organisation.
Placed = tuple[str, UUID | None]
# Who gave a role, when, and who approved that.
Given = tuple[str | None, datetime | None, str | None]


@dataclass
class Account:
    email: str = ""
    active: bool = True
    roles: dict[Placed, Given] = field(default_factory=dict)


class History:
    def __init__(self) -> None:
        receipts = Receipt.objects.filter(chain_id=ORGANISATION, action__startswith="person.").order_by("seq")
        self._all = list(receipts)
        self._sound = [receipt for receipt in self._all if not receipt.fault()]

    @property
    def damaged(self) -> int:
        return len(self._all) - len(self._sound)

    def accounts(self, until: datetime | None = None) -> dict[str, Account]:
        """By their id, the accounts as they were just before `until`, or else as they are now."""
        accounts: dict[str, Account] = defaultdict(Account)
        for receipt in self._sound:
            if not until or receipt.at < until:
                _follow(accounts[receipt.target.removeprefix("person:")], receipt)
        return dict(accounts)

    def token_issuers(self) -> dict[str, str]:
        issued = (receipt for receipt in self._sound if receipt.action == "person.token_issued")
        return {receipt.detail["token_id"]: receipt.actor_label for receipt in issued}


def placed_roles(bindings: list[Binding]) -> list[Placed]:
    placed: list[Placed] = []
    for binding in bindings:
        role = binding.role.value
        placed += [(role, source_id) for source_id in binding.source_ids] or [(role, binding.space_id)]
    return placed


def _follow(account: Account, receipt: Receipt) -> None:
    account.email = receipt.detail["email"]
    if receipt.action in ("person.deactivated", "person.reactivated"):
        account.active = receipt.action == "person.reactivated"
    if roles := receipt.detail.get("roles" if receipt.action == "person.invited" else "after"):
        account.roles = {
            role: account.roles.get(
                role, (receipt.actor_label, receipt.at, receipt.detail.get("approved_by"))
            )
            for role in placed_roles(msgspec.json.decode(roles, type=list[Binding]))
        }
