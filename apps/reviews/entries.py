"""What an access review says about one person, service account, token or key."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

Kind = Literal["person", "service_account", "token", "key"]
Choice = Literal["keep", "remove"]


class Right(Struct):
    # A role, a key's scope, or `read_one_conversation`.
    name: str
    # A space's slug, or null for the whole organisation.
    space: str | None
    # The one source that a vendor's role is limited to.
    source: str | None = None
    # Null when no receipt says.
    granted_by: str | None = None
    granted_at: datetime | None = None
    # The second person, where it took one.
    approved_by: str | None = None
    # When a leave to read ends.
    until: datetime | None = None


class LastUse(Struct):
    at: datetime | None = None
    # False when the console was not yet keeping the answer. Otherwise no `at` means never.
    known: bool = True
    # Where the answer is not known, there was at least no use after this time.
    none_since: datetime | None = None


class Decision(Struct):
    choice: Choice
    by: str
    at: datetime
    # True when the reviewer decided on their own account or token.
    own_access: bool
    # After the sign-off, what a removal did. A token that was to be kept ends with its removed owner.
    outcome: Literal["removed", "already_ended", "ended_with_owner"] | None = None


class Entry(Struct):
    kind: Kind
    id: str
    # A person's address, or a token's or key's label.
    name: str
    rights: list[Right]
    # For a person, their last sign-in. For a service account, the last use of any of its tokens.
    last_use: LastUse
    # The account that a token acts for, or the source that a key belongs to.
    holder: str | None = None
    holder_id: str | None = None
    expires_at: datetime | None = None
    decision: Decision | None = None


class Gap(Struct):
    """Something that the list leaves out or cannot know."""

    code: Literal[
        "no_roles",
        "damaged_receipts",
        "unexplained_roles",
        "restored",
        "last_use",
        "before_start",
        "scim",
        "pending_requests",
    ]
    count: int = 1


class Inventory(Struct):
    at: datetime
    entries: list[Entry]
    gaps: list[Gap]
