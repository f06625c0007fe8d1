"""A turn's tokens, summed over the calls that are charged at the same price."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from apps.turns.records.record import Call, TurnRecord

# Some models charge more for a call whose input is longer than one of these.
_LONG_INPUTS = (0, 32_000, 100_000, 128_000, 200_000, 256_000, 272_000, 512_000)


class Usage(NamedTuple):
    """The members are columns of `DailyTokens`. Cache reads and writes are parts of `tokens_in`."""

    model: str
    # Each of these calls had a longer input than this.
    input_over: int
    calls: int
    tokens_in: int
    tokens_cached: int
    tokens_cache_write: int
    tokens_out: int


def whole_input(tokens_in: int, cache_tokens: int) -> int:
    """Anthropic and Bedrock count cache reads and writes beside the input. The protocol counts them in it."""
    return tokens_in + cache_tokens if cache_tokens > tokens_in else tokens_in


def usage_of(record: TurnRecord, calls: Iterable[Call] | None = None) -> list[Usage]:
    """Of the model calls that reported tokens: all of the record's, or those among `calls`."""
    sums: dict[tuple[str, int], list[int]] = {}
    for call in record.calls if calls is None else calls:
        if call.kind == "model" and (tokens := call.tokens):
            tokens_in = whole_input(tokens.input, tokens.cached + tokens.cache_write)
            input_over = _LONG_INPUTS[bisect_left(_LONG_INPUTS, tokens_in, 1) - 1]
            total = sums.setdefault((call.name or record.build.pins.model or "", input_over), [0] * 5)
            for place, count in enumerate((1, tokens_in, tokens.cached, tokens.cache_write, tokens.output)):
                total[place] += count
    return [Usage(*key, *total) for key, total in sums.items()]


def usage_column(record: TurnRecord) -> str:
    return msgspec.json.encode(usage_of(record)).decode()


read_usage_column = msgspec.json.Decoder(list[Usage]).decode
