"""The configuration documents of a space: their shapes, bounds and defaults."""

from datetime import timedelta
from itertools import groupby
from typing import Annotated, Any, Literal, get_args
from uuid import UUID

import msgspec
from django.utils.translation import gettext_lazy as _
from msgspec import Meta

from apps.core import wire
from apps.core.errors import Invalid, NotFound
from apps.spaces.vocabulary import Verification

SHORT_TIER = timedelta(days=7)

Feature = Literal["turns", "notifications"]
ContentMode = Literal["hash_only", "pointer", "stored"]
Pin = Literal["prompts", "corpus_digest", "model", "assembler", "tool_schemas"]
EventType = Literal["turn.flagged", "audit.root", "erasure.completed", "diff.proposed", "diff.decided"]
RecalledKind = Literal["message", "action", "system_event", "handoff"]
# From reaching fewest sources to reaching most.
Origin = Literal["source", "vendor", "any"]

FEATURES: tuple[Feature, ...] = get_args(Feature)
# From keeping least to keeping most.
CONTENT_MODES: tuple[ContentMode, ...] = get_args(ContentMode)
PINS: tuple[Pin, ...] = get_args(Pin)
RECALLED_KINDS: tuple[RecalledKind, ...] = get_args(RecalledKind)
ORIGINS: tuple[Origin, ...] = get_args(Origin)
MOST_RULES = 100

Dollars = Annotated[float, Meta(ge=0, le=1_000_000)]
JsonPointer = Annotated[str, Meta(max_length=512), wire.matching(r"(?:/(?:[^/~\x00]|~[01])*)+")]


def keeps_more(mode: ContentMode, than: ContentMode) -> bool:
    return CONTENT_MODES.index(mode) > CONTENT_MODES.index(than)


class Document(msgspec.Struct, forbid_unknown_fields=True):
    """The base of documents. Subclasses sort their unordered lists, so that documents which mean the same are
    equal.
    """


class Features(Document):
    enabled: list[Feature] = []

    def __post_init__(self) -> None:
        self.enabled = [feature for feature in FEATURES if feature in self.enabled]


class SourceMode(Document, omit_defaults=True):
    source_id: UUID
    content_mode: ContentMode
    # Whether the instructions, messages, tool definitions and output of its model calls are kept.
    prompts: bool = False

    def __post_init__(self) -> None:
        if self.prompts and self.content_mode != "stored":
            raise Invalid("document.sources", _("prompts can only be kept for a source in stored mode"))


class Recording(Document):
    content_mode: ContentMode = "stored"
    sources: Annotated[list[SourceMode], Meta(max_length=500)] = []
    required_pins: list[Pin] = msgspec.field(default_factory=lambda: ["prompts", "model"])
    kept_days: Annotated[int, Meta(ge=7, le=90)] = 30
    # For what is promoted as a complaint. None follows `kept_days`.
    complaint_days: Annotated[int, Meta(ge=7, le=1825)] | None = None
    scenario_days: Annotated[int, Meta(ge=7, le=365)] = 180
    sample_rate: Annotated[float, Meta(ge=0, le=1)] = 0.05
    pii_model: bool = False
    normalizers: Annotated[
        dict[wire.Name, Annotated[list[JsonPointer], Meta(max_length=50)]], Meta(max_length=200)
    ] = {}

    def __post_init__(self) -> None:
        if len({entry.source_id for entry in self.sources}) < len(self.sources):
            raise Invalid("document.sources", _("a source is listed twice"))
        if self.days_for_complaints < self.kept_days:
            raise Invalid(
                "document.complaint_days", _("complaints cannot stay for fewer days than other kept turns")
            )
        self.sources = sorted(self.sources, key=lambda entry: entry.source_id)
        self.required_pins = [pin for pin in PINS if pin in self.required_pins]
        self.normalizers = {
            tool: sorted(set(paths)) for tool, paths in sorted(self.normalizers.items()) if paths
        }

    @property
    def days_for_complaints(self) -> int:
        return self.complaint_days or self.kept_days

    def days_for(self, promotion_reason: str) -> int:
        return self.days_for_complaints if promotion_reason == "complaint" else self.kept_days

    def entry_of(self, source_id: UUID) -> SourceMode | None:
        return next((entry for entry in self.sources if entry.source_id == source_id), None)

    def own_mode(self, source_id: UUID) -> ContentMode | None:
        return entry.content_mode if (entry := self.entry_of(source_id)) else None

    def keeps_prompts(self, source_id: UUID) -> bool:
        return entry.prompts if (entry := self.entry_of(source_id)) else False

    def mode_of(self, source_id: UUID) -> ContentMode:
        return self.own_mode(source_id) or self.content_mode

    def otlp_mode_of(self, source_id: UUID) -> ContentMode:
        """Returns the content mode for spans. Their values are stored only if the source itself is set to
        `stored`.

        The default mode is not enough, because spans can carry values that the sender never meant to send.
        """
        return "stored" if self.own_mode(source_id) == "stored" else "hash_only"


class Rule(Document, order=True):
    """Lets the sources that have a purpose read back these kinds of a customer's events."""

    purpose: wire.Name
    kinds: Annotated[list[RecalledKind], Meta(min_length=1)]
    origin: Origin = msgspec.field(name="from")
    min_verification: Verification

    def __post_init__(self) -> None:
        self.kinds = [kind for kind in RECALLED_KINDS if kind in self.kinds]


class Policy(Document):
    history_days: Annotated[int, Meta(ge=1, le=90)] = 7
    rules: Annotated[list[Rule], Meta(max_length=MOST_RULES)] = []

    def __post_init__(self) -> None:
        self.rules = [rule for rule, _repeats in groupby(sorted(self.rules))]

    @property
    def events_stay(self) -> timedelta:
        return max(SHORT_TIER, timedelta(days=self.history_days))


class WebhookEndpoint(Document):
    endpoint_id: Annotated[str, wire.matching(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")]
    url: Annotated[str, Meta(max_length=2000), wire.matching(r"https://[!-~]+")]
    event_types: list[EventType | Literal["*"]]
    enabled: bool = True

    def __post_init__(self) -> None:
        self.event_types = sorted(set(self.event_types))


class Price(Document):
    """US dollars for a million tokens. Cache reads and writes cost the same as other input unless they are priced."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None


class Measurement(Document):
    memory_off_cost_per_turn_usd: Dollars | None = None
    prices: Annotated[dict[wire.Name, Price], Meta(max_length=500)] = {}


SHAPES: dict[str, Any] = {
    "features": Features,
    "recording": Recording,
    "policy": Policy,
    "webhook-endpoints": Annotated[list[WebhookEndpoint], Meta(max_length=20)],
    "measurement": Measurement,
}
NAMES = {
    "features": _("Features"),
    "recording": _("Recording"),
    "policy": _("Recall"),
    "webhook-endpoints": _("Webhooks"),
    "measurement": _("Prices"),
}
DESCRIPTIONS = {
    "features": _("What this space does at all"),
    "recording": _("What each source records, and for how long"),
    "policy": _("What agents may read back"),
    "webhook-endpoints": _("Where events are sent"),
    "measurement": _("Token prices and the cost baseline"),
}


def parse(document_type: str, body: object | None) -> Any:
    """Returns the document with its defaults filled in. Pass None for a document that was never changed."""
    if document_type not in SHAPES:
        raise NotFound(_("There is no such document type."))
    shape = SHAPES[document_type]
    if document_type != "webhook-endpoints":
        return wire.convert({} if body is None else body, shape, "document")
    endpoints = wire.convert([] if body is None else body, shape, "document")
    if len({endpoint.endpoint_id for endpoint in endpoints}) < len(endpoints):
        raise Invalid("document", _("an endpoint_id is listed twice"))
    return sorted(endpoints, key=lambda endpoint: endpoint.endpoint_id)


def as_json(document: object) -> Any:
    return msgspec.to_builtins(document)
