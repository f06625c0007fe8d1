"""The configuration documents of a space: their shapes, bounds and defaults."""

import re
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
EventType = Literal[
    "turn.flagged",
    "audit.root",
    "erasure.completed",
    "diff.proposed",
    "diff.decided",
    "alert.started",
    "alert.ended",
]
AlertKind = Literal[
    "errors", "new_problem", "slow_turns", "latency", "cost", "bad_scores", "refusals", "silence"
]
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
ALERT_EVENTS: tuple[EventType, ...] = ("alert.ended", "alert.started")
# The kinds of alert whose threshold is a percentage, and those that have no threshold.
SHARE_KINDS = ("errors", "slow_turns", "bad_scores")
KINDS_WITHOUT_THRESHOLD = ("new_problem", "silence")
# The start of an incoming webhook's URL, up to where its secret part begins.
SLACK_ADDRESS = r"https://[a-z0-9.-]+(?::\d{1,5})?/(?:services/T[A-Z0-9]+|hooks)/"

Slug = Annotated[str, wire.matching(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")]
Email = Annotated[
    str,
    Meta(max_length=254),
    wire.matching(r"[A-Za-z0-9][A-Za-z0-9._%+'-]*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"),
]
OptionalName = Annotated[str, Meta(max_length=256, pattern=r"^[^\x00]*$")]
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


class WebhookEndpoint(Document, omit_defaults=True):
    endpoint_id: Slug
    url: Annotated[str, Meta(max_length=2000), wire.matching(r"https://[!-~]+")]
    event_types: list[EventType | Literal["*"]]
    enabled: bool = wire.always(True)
    format: Literal["standard", "slack"] = "standard"

    def __post_init__(self) -> None:
        self.event_types = sorted(set(self.event_types))
        if self.is_slack and not re.fullmatch(SLACK_ADDRESS, self.url):
            cause = _("for Slack, give only its start, such as https://hooks.slack.com/services/T0123/")
            raise Invalid("document.url", cause)
        if self.is_slack and not set(self.event_types) <= set(ALERT_EVENTS):
            raise Invalid("document.event_types", _("Slack takes only alert.started and alert.ended"))

    @property
    def is_slack(self) -> bool:
        return self.format == "slack"

    def takes(self, event_type: str) -> bool:
        return self.enabled and not {event_type, "*"}.isdisjoint(self.event_types)


class Price(Document):
    """US dollars for a million tokens. Cache reads and writes cost the same as other input unless they are priced."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None


class Measurement(Document):
    memory_off_cost_per_turn_usd: Dollars | None = None
    prices: Annotated[dict[wire.Name, Price], Meta(max_length=500)] = {}


class AlertRule(Document):
    kind: AlertKind
    name: OptionalName = ""
    threshold: Annotated[float, Meta(ge=0, le=1_000_000_000)] | None = None
    # The totals count turns by these latencies only.
    slower_than_ms: Literal[250, 500, 1000, 2000, 4000, 8000, 16000, 32000] | None = None
    window_minutes: Annotated[int, Meta(ge=5, le=1440, multiple_of=5)] = 15
    min_turns: Annotated[int, Meta(ge=1, le=1_000_000_000)] = 1
    # Each source is judged by itself, so that a busy one cannot hide a small one's trouble.
    per_source: bool = True
    source_id: UUID | None = None
    agent: OptionalName = ""
    # The name of the scores that count. If it is empty, all but `review` do.
    score: OptionalName = ""
    enabled: bool = True
    emails: Annotated[list[Email], Meta(max_length=20)] = []
    # Every endpoint that takes alerts is told, except these.
    skip_endpoints: Annotated[list[Slug], Meta(max_length=20)] = []

    def __post_init__(self) -> None:
        self.emails = sorted({address.lower() for address in self.emails})
        self.skip_endpoints = sorted(set(self.skip_endpoints))
        self.per_source |= bool(self.source_id)
        # A default of 20 must be the same as the 20.0 that is read back, or it would look like a change.
        self.threshold = None if self.threshold is None else float(self.threshold)

    @property
    def condition(self) -> dict[str, Any]:
        """The members that decide when it fires."""
        telling = ("name", "enabled", "emails", "skip_endpoints")
        return {name: value for name, value in as_json(self).items() if name not in telling}

    def unused_members(self) -> set[str]:
        """Returns the members that mean nothing for its kind."""
        return {
            *(["threshold", "per_source"] if self.kind in KINDS_WITHOUT_THRESHOLD else []),
            *(["slower_than_ms"] if self.kind != "slow_turns" else []),
            *(["score"] if self.kind != "bad_scores" else []),
            *(["agent", "min_turns"] if self.kind == "refusals" else []),
        }

    def check(self, path: str = "") -> None:
        """Refuses a rule that could never fire, or that has a member which would be ignored."""
        unused, plain = self.unused_members(), AlertRule(self.kind)
        for name in sorted(unused):
            if getattr(self, name) != getattr(plain, name):
                raise Invalid(path + name, _("does not apply to this kind of rule"))
        for name in ("threshold", "slower_than_ms"):
            if name not in unused and getattr(self, name) is None:
                raise Invalid(path + name, _("required"))
        if self.kind in SHARE_KINDS and (self.threshold or 0) >= 100:
            raise Invalid(path + "threshold", _("a percentage under 100, since a share must go over it"))


def _first_rules() -> dict[str, AlertRule]:
    return {
        "errors": AlertRule("errors", threshold=20, min_turns=20),
        "new-problem": AlertRule("new_problem", window_minutes=60),
        "slow-turns": AlertRule(
            "slow_turns", threshold=20, slower_than_ms=32000, window_minutes=30, min_turns=20
        ),
        "bad-scores": AlertRule("bad_scores", threshold=50, window_minutes=360, min_turns=20),
        "refusals": AlertRule("refusals", threshold=10, window_minutes=60),
        "silence": AlertRule("silence", window_minutes=1440, min_turns=50),
    }


class Alerts(Document):
    rules: Annotated[dict[Slug, AlertRule], Meta(max_length=50)] = msgspec.field(default_factory=_first_rules)

    def __post_init__(self) -> None:
        self.rules = dict(sorted(self.rules.items()))
        for rule_id, rule in self.rules.items():
            rule.check(f"document.rules.{rule_id}.")


SHAPES: dict[str, Any] = {
    "features": Features,
    "recording": Recording,
    "policy": Policy,
    "webhook-endpoints": Annotated[list[WebhookEndpoint], Meta(max_length=20)],
    "measurement": Measurement,
    "alerts": Alerts,
}
NAMES = {
    "features": _("Features"),
    "recording": _("Recording"),
    "policy": _("Recall"),
    "webhook-endpoints": _("Webhooks"),
    "measurement": _("Prices"),
    "alerts": _("Alerts"),
}
DESCRIPTIONS = {
    "features": _("What this space does at all"),
    "recording": _("What each source records, and for how long"),
    "policy": _("What agents may read back"),
    "webhook-endpoints": _("Where events are sent"),
    "measurement": _("Token prices and the cost baseline"),
    "alerts": _("When to raise an alert, and whom to tell"),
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
