import csv
import socket
from datetime import UTC, datetime

import genai_prices
import pytest

from apps.measurement import pricing
from apps.turns.models import DailyTokens, Turn
from tests.support.records import turn

PAGES = "/s/acme-sandbox"


def call(model, sent, out=0, **cache):
    return {"call_id": "m", "kind": "model", "name": model, "tokens": {"in": sent, "out": out, **cache}}


def costs_everywhere(world):
    """Of the only turn, by where it is shown."""
    pages, row = world.pages(), Turn.objects.get()
    exported = b"".join(pages.post(f"{PAGES}/turns/-/export/", {"format": "csv"}).streaming_content)
    [line] = csv.DictReader(exported.decode("utf-8-sig").splitlines())
    context = {"include": ["budget"], "conversation_id": "conversation-1"}
    return {
        "turn": pages.get(f"{PAGES}/turns/{row.turn_id}/").context["cost"].usd,
        "list": pages.get(f"{PAGES}/turns/").context["rows"][0][0].cost.usd,
        "conversation": pages.get(f"{PAGES}/conversations/{row.conversation_id}/").context["cost"].usd,
        "overview": pages.get(f"{PAGES}/overview/").context["report"].whole.cost_usd,
        "csv": float(line["estimated_cost_usd"]),
        "budget": world.agent.post("/v1/context", context).json()["budget"]["conversation"]["cost_usd"],
        "report": world.api().get("/v1/context-use").json()["cost"][0]["cost_per_turn_usd"],
    }


@pytest.mark.parametrize("stored_by_an_earlier_release", [False, True])
def test_each_call_has_its_own_price_on_every_page_and_route(world, stored_by_an_earlier_release):
    prices = {
        "small": {"input": 1, "output": 0},
        "large": {"input": 10, "cached": 1, "cache_write": 20, "output": 50},
    }
    world.configure("measurement", prices=prices)
    calls = [
        call("small", 1000),
        call("large-2026-08-06", 1000, 100, cached=600, cache_write=300),
        # Its cached tokens are beside its input, and not among them.
        call("large", 100, cached=5000),
    ]
    world.agent.send(turn(calls=calls))
    if stored_by_an_earlier_release:
        Turn.objects.update(usage="")
        DailyTokens.objects.filter(model="large").update(tokens_in=100)
    expected = (1000 + (1000 + 600 + 6000 + 5000) + (1000 + 5000)) / 10**6
    found = costs_everywhere(world)
    assert found == dict.fromkeys(found, pytest.approx(expected))


def test_known_models_cost_what_the_price_list_says_without_the_network(world, monkeypatch):
    used = [
        ("openai", "text-embedding-3-small", 9000, 0, 0, 0),
        ("openai", "gpt-4.1-2025-04-14", 1000, 20, 400, 0),
        ("anthropic", "claude-sonnet-4-5-20250929", 9000, 70, 5000, 3000),
        ("google", "gemini-2.5-pro", 200_000, 100, 0, 0),
        ("google", "gemini-2.5-pro", 200_001, 100, 0, 0),
    ]
    expected = sum(
        genai_prices.calc_price(
            genai_prices.Usage(
                input_tokens=sent, output_tokens=out, cache_read_tokens=read, cache_write_tokens=written
            ),
            model,
            provider_id=provider,
        ).total_price
        for provider, model, sent, out, read, written in used
    )
    pricing._listed_model.cache_clear()
    pricing.listed_rates.cache_clear()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: pytest.fail("It looked a host up."))
    calls = [
        call(model, sent, out, cached=read, cache_write=written)
        for _, model, sent, out, read, written in used
    ]
    world.agent.send(turn(calls=calls))
    found = costs_everywhere(world)
    assert found == dict.fromkeys(found, pytest.approx(float(expected), abs=1e-6))


def test_the_document_overrides_the_price_list(world):
    world.configure("measurement", prices={"gpt-4.1": {"input": 100, "output": 0}})
    world.agent.send(turn(calls=[call("gpt-4.1-2025-04-14", 1000)]))
    assert set(costs_everywhere(world).values()) == {0.1}


@pytest.mark.parametrize(
    ("model", "listed"),
    [
        *[(name, True) for name in ("openai:gpt-4.1", "azure/gpt-4o", "models/gemini-2.5-pro", "GPT-4o")],
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", True),
        *[(name, False) for name in ("", "m1", "llama3.1:8b", "ollama/gpt-oss-120b", "our-own-model")],
    ],
)
def test_models_are_found_as_frameworks_spell_them_and_never_guessed(model, listed):
    assert (pricing.listed_rates(model, datetime.now(UTC).date()) is not None) is listed
