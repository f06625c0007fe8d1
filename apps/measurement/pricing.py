"""The price of a model's tokens: from the `measurement` document, or else from the list in `genai-prices`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import Any, NamedTuple

from apps.spaces.documents import Price
from apps.turns.records.usage import Usage, whole_input

# Providers answer with a dated snapshot of the model that was asked for.
_SNAPSHOT_DATE = re.compile(r"[-@](?:\d{8}|\d{4}-\d{2}-\d{2})$")
# As in "openai/gpt-4.1", "openai:gpt-4.1" and "models/gemini-2.5-pro".
_PREFIXED = re.compile(r"(?P<provider>[a-z_-]+)[/:](?P<model>.+)")
# The list finds most providers from a model's name, but not for their embedding and Bedrock models.
_PROVIDERS_TO_TRY = (None, "openai", "google", "aws", "voyageai", "cohere", "mistral")
# Totals are by day, so a price that changes with the hour is taken at this one, when none is discounted.
_PEAK_HOUR = time(8, tzinfo=UTC)


class Rates(NamedTuple):
    """US dollars for a million tokens."""

    input: float
    cached: float
    cache_write: float
    output: float

    def usd(self, usage: Usage) -> float:
        cache_tokens = usage.tokens_cached + usage.tokens_cache_write
        # Daily totals from before 0.3.0 have the input as it was reported.
        fresh = whole_input(usage.tokens_in, cache_tokens) - cache_tokens
        counts = (fresh, usage.tokens_cached, usage.tokens_cache_write, usage.tokens_out)
        return sum(count * rate for count, rate in zip(counts, self, strict=True)) / 1_000_000


def rates_of(prices: Mapping[str, Price], usage: Usage, day: date) -> Rates | None:
    """None when neither the space nor the list has a price for the model."""
    if price := prices.get(usage.model) or prices.get(_SNAPSHOT_DATE.sub("", usage.model)):
        return _rates(price.input, price.cached, price.cache_write, price.output)
    return listed_rates(usage.model, day, usage.input_over)


@lru_cache(maxsize=4096)
def listed_rates(model: str, day: date, input_over: int = 0) -> Rates | None:
    if not (listed := _listed_model(model)):
        return None
    price = listed.get_prices(datetime.combine(day, _PEAK_HOUR))
    if price.input_mtok is None:
        return None  # It is charged by the second, the image or the request.
    amounts = (price.input_mtok, price.cache_read_mtok, price.cache_write_mtok, price.output_mtok)
    return _rates(*(_in_tier(amount, input_over) for amount in amounts))


def _rates(fresh: Any, cached: Any, cache_write: Any, output: Any) -> Rates:
    """Cache reads and writes with no price of their own cost the same as other input."""
    of_cache = (fresh if amount is None else amount for amount in (cached, cache_write))
    return Rates._make(map(float, (fresh, *of_cache, output or 0)))


def _in_tier(amount: Any, input_over: int) -> Any:
    if not hasattr(amount, "tiers"):
        return amount
    return next((tier.price for tier in reversed(amount.tiers) if tier.start <= input_over), amount.base)


@lru_cache(maxsize=1024)
def _listed_model(model: str) -> Any:
    """Reads the list that is installed with the package. Its updater, which would fetch one, is never started."""
    # Imported here because it is large, and a process that only takes turns in never needs it.
    from genai_prices.data_snapshot import get_snapshot

    for name, provider in _spellings(model.lower()):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(name, None, provider, None)[1]
    return None


def _spellings(model: str) -> Iterator[tuple[str, str | None]]:
    if prefixed := _PREFIXED.fullmatch(model):
        yield prefixed["model"], prefixed["provider"]
        yield model, "openrouter"
        if prefixed["provider"] != "ollama":  # It runs on the company's own machines.
            yield from _spellings(prefixed["model"])
    elif model:
        yield from ((model, provider) for provider in _PROVIDERS_TO_TRY)
