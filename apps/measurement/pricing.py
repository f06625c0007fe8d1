"""Prices tokens by the `measurement` document. The SDK reports no cost, so this is always an estimate."""

import re
from collections.abc import Mapping

from apps.spaces.documents import Price
from apps.spaces.models import Space

# Providers answer with a dated snapshot of the model that was asked for.
_SNAPSHOT_DATE = re.compile(r"[-@](?:\d{8}|\d{4}-\d{2}-\d{2})$")


def estimate_usd(
    space: Space, model: str | None, tokens_in: int | None, tokens_cached: int | None, tokens_out: int | None
) -> float | None:
    """None when the model has no price, or the tokens are unknown."""
    price = price_of(space.measurement.prices, model or "")
    if price is None or tokens_in is None or tokens_out is None:
        return None
    return usd_at(price, tokens_in, tokens_cached or 0, tokens_out)


def price_of(prices: Mapping[str, Price], model: str) -> Price | None:
    return prices.get(model) or prices.get(_SNAPSHOT_DATE.sub("", model))


def usd_at(price: Price, tokens_in: int, tokens_cached: int, tokens_out: int) -> float:
    """Cached tokens are part of `tokens_in`."""
    cached_price = price.input if price.cached is None else price.cached
    fresh = max(tokens_in - tokens_cached, 0)
    return (fresh * price.input + tokens_cached * cached_price + tokens_out * price.output) / 1_000_000
