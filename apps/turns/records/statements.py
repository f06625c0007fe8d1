"""The claims and interactions of a turn record: what the agent stated, and what the person did."""

from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from msgspec import Meta, field

from apps.core.classified import Reference, Text, named_by
from apps.core.wire import Id, Short, Wire, matching

ObjectKey = Annotated[str, matching(r"[a-z][a-z0-9_]{0,39}:[^:\s]{1,256}:\S{1,512}")]
TypeName = Annotated[str, matching(r"[a-z][a-z0-9_]{0,39}")]
FieldName = Annotated[str, matching(r"[a-z][a-z0-9_]{0,63}")]
AttributeName = Annotated[str, matching(r"[a-z][a-z0-9_]{0,39}\.[a-z][a-z0-9_]{0,63}")]
Amount = Annotated[str, matching(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{1,6})?")]
PartialDate = Annotated[str, matching(r"[0-9]{4}-[0-9]{2}(?:-[0-9]{2})?|--[0-9]{2}-[0-9]{2}|---[0-9]{2}")]
Scalar = bool | int | float | Annotated[str, Meta(max_length=256)]
Position = Annotated[int, Meta(ge=1, le=10_000)]


class Evidence(Wire):
    call_id: Reference[Id] | None = None
    ref: Reference[Id] | None = None
    field: Reference[TypeName] | None = None
    document: Reference[Id] | None = None
    anchor: Reference[Id] | None = None
    score: Annotated[float, Meta(ge=0, le=1)] | None = None


class ClaimValue(Wire):
    amount: Amount | None = None
    min: Amount | None = None
    max: Amount | None = None
    unit: Annotated[str, Meta(min_length=1, max_length=16)] | None = None
    date: PartialDate | None = None
    date_from: PartialDate | None = None
    date_to: PartialDate | None = None


class Claim(Wire):
    category: Reference[TypeName]
    span: tuple[int, int]
    action: Literal["none", "block", "warn", "count", "rewrite", "discard_anchor"]
    verdict: Literal[
        "matched",
        "mismatch",
        "stale",
        "gap_not_stated",
        "role_ambiguous",
        "unsupported",
        "no_evidence",
        "quoted_found",
        "quoted_missing",
        "anchored",
        "below_threshold",
        "source_exists_claim_unverified",
        "source_missing",
        "not_checked",
        "internal_text_found",
    ]
    value_class: Literal["money", "percent", "date", "duration", "quantity", "count", "dosage"] | None = (
        field(default=None, name="class")
    )
    nature: Literal["computed", "quoted", "model"] | None = None
    role: Reference[TypeName] | None = None
    value: Text[ClaimValue] | None = None
    evidence: Evidence | None = None


class BaseInteraction(Wire, tag_field="kind", tag=str.lower, kw_only=True):
    on_behalf_of: Reference[Annotated[str, matching(r"self|gift|beneficiary:[A-Za-z0-9_-]{1,64}")]] = field(
        default="self", name="for"
    )

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class PresentedItem(Wire):
    pos: Position
    ref: Reference[ObjectKey]
    shown: Text[Annotated[dict[FieldName, Scalar | None], Meta(max_length=32)]] = {}
    team: Literal["a", "b"] | None = None


class Presented(BaseInteraction):
    exposure_id: UUID
    list_id: Reference[Short]
    delivered_at: datetime
    items: Annotated[list[PresentedItem], Meta(min_length=1, max_length=100)]
    list_kind: Reference[Short] = "results"
    method: Literal["bridge", "otel", "tool_result"] = "bridge"
    offset: Annotated[int, Meta(ge=0, le=10_000)] = 0
    page: Annotated[int, Meta(ge=1, le=1000)] = 1
    parent_list_id: Reference[Short] | None = None
    visible_k: Annotated[int, Meta(ge=1, le=100)] | None = None


class Seen(BaseInteraction):
    exposure_id: UUID
    max_index_seen: Position


class Engaged(BaseInteraction):
    ref: Reference[ObjectKey]
    how: Literal["click", "detail", "mention", "add_to_cart", "compare", "share", "other"]
    exposure_id: UUID | None = None


class Feedback(BaseInteraction):
    ref: Reference[ObjectKey]
    polarity: Literal["positive", "negative"]
    reason_attrs: Reference[Annotated[list[AttributeName], Meta(max_length=10)]] = []


class Preference(BaseInteraction):
    attr: Reference[AttributeName]
    op: Literal["in", "not_in", "eq", "ne", "lt", "lte", "gt", "gte", "between"]
    values: Text[Annotated[list[Scalar], Meta(min_length=1, max_length=50), named_by("attr")]]
    strength: Literal["must", "must_not", "prefer", "avoid"]
    scope: Literal["turn", "session", "persistent"] = "session"
    source: Literal["stated", "tool_args", "correction"] = "stated"
    category: Reference[Short] | None = None
    expires_at: datetime | None = None


class Attribute(BaseInteraction):
    name: Reference[Annotated[str, matching(r"[a-z][a-z0-9_]{0,63}(?:\.[a-z0-9_]{1,64}){0,3}")]]
    value: Text[Annotated[Scalar, named_by("name")]]
    source: Literal["stated", "correction"] = "stated"
    category: Reference[Short] | None = None
    system: Reference[Short] | None = None


class Watch(BaseInteraction):
    ref: Reference[ObjectKey]
    condition: Text[Annotated[str, Meta(min_length=1, max_length=500)]]
    consent_event_key: Reference[Id]
    expires_at: datetime | None = None


class Unwatch(BaseInteraction):
    ref: Reference[ObjectKey]


Interaction = Presented | Seen | Engaged | Feedback | Preference | Attribute | Watch | Unwatch
