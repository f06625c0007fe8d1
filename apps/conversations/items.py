"""The items of `POST /v1/batch`.

Each field that can hold a string is `Text`, `Reference` or `Opaque`: see `apps.core.classified`.
"""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from msgspec import Meta

from apps.conversations.handles import Handle, SubjectKind
from apps.core.classified import Opaque, Reference, Text
from apps.core.errors import Invalid
from apps.core.wire import Count, Id, Short, Wire, matching
from apps.spaces.vocabulary import Verification

LongText = Annotated[str, Meta(max_length=200_000)]
# The `media_ref` of a file that was offered to this server, which keeps none.
MEDIA_NOT_KEPT = "not-kept"


class ObjectRef(Wire):
    type: Reference[Short]
    namespace: Reference[Short]
    id: Reference[Id]


class Subject(Wire):
    kind: SubjectKind
    handles: Opaque[Annotated[list[Handle], Meta(min_length=1, max_length=16)]]
    role: Reference[Short] | None = None


class Speaker(Wire):
    role: Literal["customer", "ai_agent", "human_agent", "system"]
    id: Reference[Short] | None = None


class Content(Wire):
    type: Literal["text", "audio", "image", "file"] = "text"
    text: Text[LongText] | None = None
    media_ref: Reference[Id] | None = None
    media_sha256: Opaque[Annotated[str, matching("[0-9a-f]{64}")]] | None = None
    transcript: Text[LongText] | None = None
    stt_confidence: Annotated[float, Meta(ge=0, le=1)] | None = None

    @property
    def stored_elsewhere(self) -> str | None:
        """The reference of its file, if the sender keeps that in a store of their own."""
        return None if self.media_ref == MEDIA_NOT_KEPT else self.media_ref


class Voice(Wire):
    ani: Short | None = None
    dnis: Short | None = None
    trunk: Short | None = None
    network_attestation: Literal["A", "B", "C"] | None = None
    answered_at: datetime | None = None
    ended_at: datetime | None = None
    end_reason: Short | None = None
    recording_ref: Id | None = None
    turn_offset_ms: Count | None = None


class Closes(Wire):
    item_id: Reference[str] | None = None
    object: Reference[ObjectRef | Id] | None = None
    operation: Reference[Short] | None = None


class ActionTaken(Wire):
    operation: Reference[Short]
    result: Text[LongText] | None = None
    purpose: Reference[Short] | None = None
    closes: Closes | None = None
    corrects_action_id: Reference[str] | None = None


class ContextStamp(Wire):
    injected_at: datetime
    etag: Reference[Id] | None = None


class ModelUsage(Wire):
    provider: Reference[Short]
    model: Reference[Short]
    prompt_tokens: Count
    cached_tokens: Count = 0
    cache_write_tokens: Count = 0


class Unbacked(Wire):
    kind: Literal["amount", "date", "number", "code"]


class Backing(Wire):
    checked: Annotated[int, Meta(ge=0, le=500)]
    unbacked_values: Annotated[list[Unbacked], Meta(max_length=100)] = []
    guard_violations: Opaque[
        Annotated[list[Annotated[str, matching("[0-9a-f]{8}")]], Meta(max_length=8)]
    ] = []


class Item(Wire, tag_field="type"):
    """An item that is stored."""

    idempotency_key: Reference[Id]
    occurred_at: datetime

    def __post_init__(self) -> None:
        # The SDK passes on a time without a zone, and reads one as UTC. Refusing it would lose the item.
        if self.occurred_at.tzinfo is None:
            self.occurred_at = self.occurred_at.replace(tzinfo=UTC)


class Event(Item, tag="event"):
    channel: Reference[Short]
    speaker: Speaker
    kind: Literal["message", "system_event", "action"] = "message"
    conversation_id: Opaque[Id] | None = None
    conversation_aliases: Opaque[Annotated[list[Id], Meta(max_length=8)]] = []
    task_id: Opaque[Id] | None = None
    handles: Opaque[Annotated[list[Handle], Meta(max_length=16)]] = []
    subjects: Annotated[list[Subject], Meta(max_length=8)] = []
    object_refs: Reference[Annotated[list[ObjectRef | Id], Meta(max_length=16)]] = []
    direction: Literal["inbound", "outbound"] | None = None
    content: Content | None = None
    visibility: Literal["public", "internal"] = "public"
    verification_hint: Verification | None = None
    canonical_type: Reference[Short] | None = None
    fields: Text[dict[str, Any]] = {}
    action: ActionTaken | None = None
    corrects_event_id: Reference[str] | None = None
    voice: Text[Voice] | None = None
    context_stamp: ContextStamp | None = None
    valid_until: datetime | None = None
    usage: ModelUsage | None = None
    backing: Backing | None = None

    @property
    def text(self) -> str | None:
        return (self.content.text or self.content.transcript) if self.content else None

    def check(self) -> None:
        if (self.kind == "action") != (self.action is not None):
            raise Invalid("action", "required for the kind `action`, and for no other")
        if self.kind == "system_event" and not self.canonical_type:
            raise Invalid("canonical_type", "required for a system event")
        if self.kind == "message" and not (self.text or (self.content and self.content.media_ref)):
            raise Invalid("content", "a message needs text, a transcript or a media reference")
        if not (self.handles or self.subjects or self.object_refs):
            raise Invalid("handles", "an event needs a handle, a subject or an object")


class Identify(Item, tag="identify"):
    handles: Opaque[Annotated[list[Handle], Meta(min_length=2, max_length=16)]]
    method: Literal[
        "explicit_identify",
        "otp",
        "login",
        "system_import",
        "channel_rotation",
        "external_resolver",
        "declared",
    ] = "explicit_identify"
    subject_kind: SubjectKind = "person"
    conversation_id: Opaque[Id] | None = None


class Verify(Item, tag="verify"):
    method: Literal["otp_whatsapp", "otp_sms", "login", "kba", "network_attestation", "human_agent"]
    level: Literal["V0", "V1", "V2", "V3", "V4"]
    handle: Opaque[Handle]
    conversation_id: Opaque[Id] | None = None
    task_id: Opaque[Id] | None = None
    valid_until: datetime | None = None


class ConversationEnded(Item, tag="conversation.ended"):
    conversation_id: Opaque[Id]


class TaskEnded(Item, tag="task.ended"):
    task_id: Opaque[Id]


class Handoff(Item, tag="handoff"):
    conversation_id: Opaque[Id]
    target: Literal["human", "agent"]
    target_source: Reference[Short] | None = None
    reason: Text[Short] | None = None
    mode: Literal["warm", "cold"] = "warm"


class Heartbeat(Wire, tag_field="type", tag="heartbeat"):
    window_start: datetime
    sent: Count


StoredItem = Event | Identify | Verify | ConversationEnded | TaskEnded | Handoff
BatchItem = StoredItem | Heartbeat
