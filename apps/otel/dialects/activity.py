"""What a span stands for, in terms that are the same for every producer."""

from typing import Any, Literal

from msgspec import UNSET, Struct

# A chat message in the shape of OpenTelemetry's GenAI conventions: a `role`, and a list of `parts`.
Message = dict[str, Any]

Role = Literal[
    # Calls, which a turn lists.
    "model",
    "tool",
    "retrieval",
    # One run of an agent, which holds that agent's calls.
    "agent",
    # A run of a workflow, which may hold several agents.
    "workflow",
    # One exchange of a voice call, or of another trace that has several.
    "exchange",
    # A step of a framework's own, such as a node of a graph.
    "step",
]

CHAT = "chat"
MODEL_OPERATIONS = (CHAT, "embeddings", "rerank")


class Activity(Struct):
    """Members hold what the span sent, unchecked and unmasked. `role` is None for any other kind of span."""

    role: Role | None = None
    agent: Any = None
    conversation: Any = None
    # The framework made the conversation's id up, so any that the application gives is preferred.
    conversation_is_made_up: bool = False
    user_id: Any = None

    # A tool's name, or the model that answered.
    name: Any = None
    call_id: Any = None
    # For a retrieval these are `{"query": ...}` and a list of documents.
    arguments: Any = UNSET
    result: Any = UNSET

    # `CHAT` for any call that generates text; otherwise `embeddings`, `rerank` and the like.
    operation: str = CHAT
    requested_model: Any = None
    response_id: Any = None
    # The instrumentation does not pass its span on, so a span of the model's client starts another trace.
    detached: bool = False
    # Both kinds of cached tokens are part of the input.
    input_tokens: Any = None
    output_tokens: Any = None
    cache_read_tokens: Any = None
    cache_write_tokens: Any = None
    # The instructions are the first of the messages.
    messages: list[Message] = []
    output: list[Message] = []
    # Definitions of tools, still as they were sent: few sources keep them.
    tools: Any = None

    # Why it failed, where a dialect knows better than the span's status and its `exception` event.
    failure: str | None = None
    # The names of the members above whose values the sender cut short.
    cut: set[str] = set()
