"""Search, timeline and open as tools for a model, under the names that the SDK's kit gives them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from apps.audit.actors import Actor
from apps.core import wire
from apps.core.wire import Id, Wire
from apps.recall import navigation
from apps.recall.release import Ask
from apps.recall.wording import DATA_NOT_INSTRUCTIONS


class Opening(Wire):
    id: Annotated[Id, Meta(description="The `id` of an item that search or the timeline listed.")]


@dataclass(frozen=True)
class Tool:
    description: str
    # No tool has an argument for the customer, so a model cannot choose whose history it reads.
    arguments: Any
    run: Callable[..., Any]

    def call(self, ask: Ask, arguments: object, *, actor: Actor) -> dict[str, Any]:
        answer = self.run(ask, wire.convert(arguments, self.arguments, "arguments"), actor=actor)
        return {"notice": DATA_NOT_INSTRUCTIONS, **msgspec.to_builtins(answer)}


TOOLS = {
    "search_customer_history": Tool(
        "Find this customer's recent messages, actions and events that have the given words. It matches words, not "
        "meanings, so use the customer's language and try other words before you conclude that nothing happened.",
        navigation.Search,
        navigation.search,
    ),
    "get_customer_timeline": Tool(
        "List this customer's recent conversations, actions and events, the newest first. To go on, pass the "
        "answer's `next_cursor` as `cursor`.",
        navigation.Leafing,
        navigation.timeline,
    ),
    "open_history_item": Tool(
        "Read the conversation that a listed item belongs to, event by event.",
        Opening,
        lambda ask, opening, actor: navigation.open_item(ask, opening.id, actor=actor),
    ),
}


def input_schema(name: str) -> dict[str, Any]:
    """With no `$ref`, which some models' providers refuse."""
    schema = msgspec.json.schema(TOOLS[name].arguments)
    definitions = schema.pop("$defs")

    def inlined(part: Any) -> Any:
        if isinstance(part, list):
            return [inlined(one) for one in part]
        if not isinstance(part, dict):
            return part
        if "$ref" in part:
            return inlined(definitions[part["$ref"].rpartition("/")[2]])
        return {key: inlined(value) for key, value in part.items()}

    return inlined(schema)
