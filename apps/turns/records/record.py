"""The turn record, `turn-record.v0`, as agents send it and as it is served.

Each field that can hold a string is `Text`, `Reference` or `Opaque`: see `apps.core.classified`.
A few fields are the console's own. They are stored and sealed, but not served: see `in_protocol_form`.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal, get_args

from msgspec import UNSET, Meta, field
from msgspec.structs import replace

from apps.core.classified import Opaque, Reference, Text
from apps.core.wire import Count, Id, Moment, Name, Short, Wire, always, matching
from apps.spaces.documents import ContentMode
from apps.turns.records.statements import Claim, Interaction, ObjectKey

TurnId = Opaque[Annotated[str, matching(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")]]
BlobKey = Opaque[Annotated[str, matching(r"[a-z]{1,8}:[A-Za-z0-9_-]{1,32}")]]
Sha256 = Opaque[Annotated[str, matching(r"sha256:[0-9a-f]{64}")]]
Version = Annotated[str, Meta(min_length=1, max_length=128)]
ModelName = Annotated[str, Meta(min_length=1, max_length=128, pattern=r"^[^\x00]*$")]
# Bounded so that a day's sums fit a 64-bit column.
TokenCount = Annotated[int, Meta(ge=0, le=10**10)]
Milliseconds = Annotated[int, Meta(ge=0, le=10**12)]

Spec = Literal["turn-record.v0"]
OmissionReason = Literal["too_many", "too_long", "too_large", "invalid", "missing", "unknown_field", "erased"]
Kind = Literal["message", "action", "event", "timer"]
Fidelity = Literal["bronze", "silver", "gold"]
Completeness = Literal["complete", "partial", "incomplete", "unknown"]
Flag = Literal[
    "error",
    "guard_acted",
    "guard_budget_exceeded",
    "handoff",
    "assertion_failed",
    "synthetic",
    "incomplete",
    "negative_feedback",
    "truncated",
]

MAX_BLOBS = 1000
MAX_OMISSIONS = 50
# The keys of the blobs that hold errors and prompts from spans. See `details`.
DETAILS, DETAIL_ARGUMENTS = "span:calls", "span:arguments"
DETAIL_KEYS = frozenset({DETAILS, DETAIL_ARGUMENTS})

FLAGS: tuple[Flag, ...] = get_args(Flag)
KEEPING_FLAGS = frozenset(FLAGS) - {"guard_budget_exceeded", "truncated"}


class Agent(Wire):
    name: Reference[Name]
    role: Reference[Short] | None = None
    parent_turn_id: TurnId | None = None


class Blob(Wire):
    sha256: Sha256
    size: Count | None = None
    # Unset and null differ: null is what a tool that returned nothing recorded.
    content: Text[Any] = UNSET
    pointer: Reference[Annotated[str, matching(r"[a-z][a-z0-9+.-]{0,63}://\S{1,1024}")]] | None = None


class CompilerPins(Wire):
    compiler: Reference[Version] | None = None
    pack_hash: Reference[Version] | None = None


class Pins(Wire):
    prompts: Reference[Annotated[dict[Short, Version], Meta(max_length=50)]] = {}
    corpus_digest: Sha256 | None = None
    model: Reference[ModelName] | None = None
    assembler: Reference[Version] | None = None
    tool_schemas: Reference[Annotated[dict[Short, Sha256], Meta(max_length=200)]] = {}
    niadra: CompilerPins | None = None


class Build(Wire):
    pins: Pins = field(default_factory=Pins)
    sdk: Reference[Short] | None = None
    adapter: Reference[Short] | None = None


class Constraints(Wire):
    constraints: Reference[Version]
    results_checked: Count
    unverifiable: Count
    violations: Count
    hard_sent: Reference[Annotated[list[Short], Meta(max_length=200)]] = []
    relaxed: Literal["declared", "suspected"] | None = None


class Provenance(Wire):
    source: Literal["live", "snapshot", "cache"]
    source_observed_at: datetime
    scope: Literal["global", "customer", "context"] = always("global")


class Observation(Wire):
    ref: Reference[ObjectKey]
    fields: Text[Annotated[dict[Short, Any], Meta(max_length=200)]]
    provenance: Provenance | None = None


class Tokens(Wire):
    """`cached` and `cache_write` are parts of `in`."""

    input: TokenCount = field(name="in")
    output: TokenCount = field(name="out")
    cached: TokenCount = always(0)
    # The console's own.
    cache_write: TokenCount = 0


class Call(Wire):
    call_id: Reference[Short]
    kind: Literal["tool", "model"]
    name: Reference[Name] | None = None
    parent_call_id: Reference[Short] | None = None
    status: Literal["ok", "error", "timeout", "cancelled"] = always("ok")
    attempt: Annotated[int, Meta(ge=1)] = 1
    latency_ms: Milliseconds | None = None
    args: BlobKey | None = None
    args_hash: Sha256 | None = None
    result_model: BlobKey | None = None
    result_ui: BlobKey | None = None
    tokens: Tokens | None = None
    observations: Annotated[list[Observation], Meta(max_length=200)] = []
    applied: Constraints | None = None
    cost_units: Reference[Annotated[dict[Short, int], Meta(max_length=20)]] = {}
    effect_key: Reference[Id] | None = None
    cache_hit: bool = False
    synthetic: bool = False
    truncated: bool = False
    # The console's own: how long after the turn's start it began, the span that has its error and prompt if
    # that is not `call_id`, and whether its result is a list of documents.
    started_ms: Milliseconds | None = None
    span_id: Opaque[Annotated[str, matching(r"[0-9a-f]{1,32}")]] | None = None
    retrieval: bool = False

    def in_protocol_form(self) -> "Call":
        tokens = self.tokens and replace(self.tokens, cache_write=0)
        return replace(self, tokens=tokens, started_ms=None, span_id=None, retrieval=False)

    @property
    def failed(self) -> bool:
        return self.status in ("error", "timeout")

    @property
    def label(self) -> str:
        return self.name or self.call_id


class Read(Wire):
    surface: Literal[
        "pack", "state", "constraints", "coordination", "budget", "history", "agent_memory", "agent_state"
    ]
    etag: Reference[Version] | None = None
    version: Reference[Version] | None = None
    receipt_id: Reference[Id] | None = None
    blob: BlobKey | None = None


class Decision(Wire):
    decision_id: Reference[Id]
    decision: Literal["allow", "defer", "deny", "handoff_to"]


class Effect(Wire):
    key: Reference[Id]
    state: Literal["reserved", "done", "failed", "unknown_outcome"]


class Cost(Wire):
    usd: Annotated[float, Meta(ge=0, le=1_000_000)]


class Output(Wire):
    event_keys: Reference[Annotated[list[Id], Meta(max_length=50)]] = []
    document: BlobKey | None = None
    ui: BlobKey | None = None
    handoff_id: Reference[Id] | None = None


class Omission(Wire):
    """Something that intake left out of a record."""

    # A path of the schema without indexes, such as `calls.observations`.
    field: Opaque[Annotated[str, matching(r"[a-z_.]{1,128}")]]
    reason: OmissionReason
    count: Count = always(1)
    # The first of the unknown fields.
    name: Reference[Short] | None = None


class TurnRecord(Wire):
    turn_id: TurnId
    agent: Agent
    started_at: Moment
    content_mode: ContentMode
    spec: Spec = always("turn-record.v0")
    conversation_id: Opaque[Id] | None = None
    task_id: Opaque[Id] | None = None
    kind: Kind = always("message")
    ended_at: Moment | None = None
    latency_ms: Milliseconds | None = None
    fidelity: Fidelity = always("gold")
    completeness: Completeness = always("complete")
    flags: Annotated[list[Flag], Meta(max_length=20)] = always([])
    build: Build = field(default_factory=Build)
    reads: Annotated[list[Read], Meta(max_length=20)] = []
    calls: Annotated[list[Call], Meta(max_length=500)] = always([])
    claims: Annotated[list[Claim], Meta(max_length=500)] = []
    interactions: Annotated[list[Interaction], Meta(max_length=200)] = []
    coordination: Annotated[list[Decision], Meta(max_length=50)] = []
    effects: Annotated[list[Effect], Meta(max_length=50)] = []
    cost: Cost | None = None
    output: Output = field(default_factory=Output)
    blobs: Annotated[dict[BlobKey, Blob], Meta(max_length=MAX_BLOBS)] = always({})
    # The console's own: what intake left out, and the start that was sent if it had to be corrected.
    omissions: Annotated[list[Omission], Meta(max_length=MAX_OMISSIONS)] = []
    sent_started_at: Moment | None = None

    def in_protocol_form(self) -> "TurnRecord":
        """A copy without the console's own fields, which the SDK's models would refuse."""
        calls = [call.in_protocol_form() for call in self.calls]
        return replace(self, calls=calls, omissions=[], sent_started_at=None)

    def argument_keys(self) -> list[str]:
        """The blobs that hold the arguments of tool calls, which the `pii_model` pass masks."""
        keys = list(dict.fromkeys(call.args for call in self.calls if call.args))
        return [*keys, DETAIL_ARGUMENTS] if DETAIL_ARGUMENTS in self.blobs else keys

    def blob_uses(self) -> Iterator[tuple[str, int, str, str]]:
        """Each use of a blob, as (list, index in it, member, blob key)."""
        for index, call in enumerate(self.calls):
            for member, key in (
                ("args", call.args),
                ("result_model", call.result_model),
                ("result_ui", call.result_ui),
            ):
                if key:
                    yield "calls", index, member, key
        for index, read in enumerate(self.reads):
            if read.blob:
                yield "reads", index, "blob", read.blob
        for member, key in (("document", self.output.document), ("ui", self.output.ui)):
            if key:
                yield "output", 0, member, key
