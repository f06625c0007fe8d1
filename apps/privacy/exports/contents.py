"""What a package holds. These structs are its `data.json`, and its transcript is rendered from them.

Every member is copied by name, so that a new field of a turn or a message stays out until someone adds it here.
"""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from msgspec import Struct

from apps.conversations.handles import Handle
from apps.recall.readings import Reader

FORMAT = "niadra-console.personal-data.v1"

KeptBecause = Literal["recent", "flag", "sample", "promotion", "scenario", "legal_hold"]
LeftOutBecause = Literal[
    "not_stored", "kept_elsewhere", "awaits_masking", "other_people", "internal", "too_large"
]


class Kept(Struct):
    because: KeptBecause
    # Null under a legal hold, which has no end date.
    until: datetime | None


class Value(Struct, omit_defaults=True):
    # Of the RFC 8785 form. A value that is left out for being somebody else's has none, since it could be guessed.
    sha256: str | None = None
    content: Any = None
    left_out: LeftOutBecause | None = None


class Said(Struct, tag="message", omit_defaults=True):
    at: datetime
    kind: str
    kept: Kept
    speaker: str | None = None
    channel: str | None = None
    # An action's operation, or a system event's type.
    name: str | None = None
    text: str | None = None
    # `audio`, `image` or `file`. The console never has the media itself.
    attachment: str | None = None
    details: Value | None = None


class ToolCall(Struct, omit_defaults=True):
    name: str
    status: str
    arguments: Value | None = None
    result: Value | None = None
    observed: Value | None = None


class Work(Struct, tag="turn", omit_defaults=True):
    at: datetime
    turn_id: str
    agent: str
    kept: Kept
    tool_calls: list[ToolCall]
    # Preferences that the customer stated, and what they were shown.
    interactions: Value | None = None
    document: Value | None = None


class Transcript(Struct):
    key: UUID
    # Other people took part, so only the messages that name this customer alone are here.
    shared: bool
    kept: Kept
    entries: list[Said | Work]


class PersonalData(Struct):
    format: str
    package_id: UUID
    organisation: str
    made_at: datetime
    handles: list[Handle]
    conversations: list[Transcript]
    # Turns and messages that are stored but could not be decrypted.
    unreadable: int
    # The sources that were given some of this person's history.
    read_by: list[Reader]
