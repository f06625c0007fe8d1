"""The attributes that are read, under the names and bounds that a refusal quotes."""

from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from msgspec import UNSET, field

from apps.core import wire
from apps.core.errors import Invalid
from apps.core.wire import Id, Name, Short
from apps.turns.records.record import ModelName, TokenCount, TurnId

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Known(msgspec.Struct):
    operation: str | None = field(default=None, name="gen_ai.operation.name")
    turn_id: TurnId | None = field(default=None, name="niadra.turn.id")
    conversation: Id | int | None = field(default=None, name="gen_ai.conversation.id")
    session: Id | int | None = field(default=None, name="session.id")
    channel: Short | None = field(default=None, name="niadra.channel")
    agent: Name | None = field(default=None, name="gen_ai.agent.name")
    service: Name | None = field(default=None, name="service.name")
    service_version: Short | int | float = field(default="unknown", name="service.version")

    request_model: ModelName | None = field(default=None, name="gen_ai.request.model")
    response_model: ModelName | None = field(default=None, name="gen_ai.response.model")
    tokens_in: TokenCount | None = field(default=None, name="gen_ai.usage.input_tokens")
    tokens_out: TokenCount | None = field(default=None, name="gen_ai.usage.output_tokens")
    cached: TokenCount | None = field(default=None, name="gen_ai.usage.cache_read.input_tokens")
    # Earlier spellings, which instrumentations still send.
    old_tokens_in: TokenCount | None = field(default=None, name="gen_ai.usage.prompt_tokens")
    old_tokens_out: TokenCount | None = field(default=None, name="gen_ai.usage.completion_tokens")
    old_cached: TokenCount | None = field(default=None, name="gen_ai.usage.cache_read_input_tokens")

    tool: Name | None = field(default=None, name="gen_ai.tool.name")
    data_source: Name | None = field(default=None, name="gen_ai.data_source.id")
    call_id: Short | int | None = field(default=None, name="gen_ai.tool.call.id")
    arguments: Any = field(default=UNSET, name="gen_ai.tool.call.arguments")
    result: Any = field(default=UNSET, name="gen_ai.tool.call.result")

    @property
    def conversation_id(self) -> str | None:
        named = self.session if self.conversation is None else self.conversation
        return None if named is None else str(named)


def parsed(value: Any, attribute: str) -> Any:
    """Most senders can put a structure in an attribute only as a string of JSON."""
    if type(value) is not str:
        return value
    try:
        return msgspec.json.decode(value)
    except msgspec.DecodeError:
        return value
    except RecursionError:
        raise Invalid(attribute, wire.TOO_DEEP) from None


def moment(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)
