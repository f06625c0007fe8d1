"""Spans that make no turn are counted on the check-up."""

from datetime import timedelta

import time_machine
from django.utils import timezone

from apps.otel.models import UnusedSpans
from apps.otel.tasks import sweep_span_traces
from apps.otel.unused import MAX_PRODUCERS
from tests.otel.captured import exports_of, items_of, send
from tests.otel.spans import chat, export, span
from tests.support.records import CARD


def unused(world):
    rows = world.api().get(f"/v1/sources/{world.source.id}/checkup").json()["unused_spans"]
    return [(row["producer"], row["reason"], row["count"]) for row in rows]


def test_spans_in_an_unknown_dialect_are_counted_once_with_their_producer_and_the_fix(world):
    for _ in range(2):
        export(world.agent, span(1, {"acme.prompt": "Hi"}), span(2, {}), producer="acme<tracer>")
    assert unused(world) == [("acme<tracer>", "unknown", 2)]
    page = world.pages().get(f"/s/acme-sandbox/sources/{world.source.id}/").text
    assert "acme&lt;tracer&gt;" in page and "set gen_ai.operation.name" in page


def test_span_that_only_came_early_is_no_longer_counted(world):
    export(world.agent, span(1, {}), producer="web")
    assert unused(world) == [("web", "unknown", 1)]
    export(world.agent, chat())
    export(world.agent, span(3, {}), producer="web")
    assert unused(world) == []


def test_framework_steps_and_logs_without_content_have_their_own_reasons(world):
    send(world.agent, items_of(exports_of("google-adk")))
    export(world.agent, span(1, {"gen_ai.operation.name": "create_agent"}), producer="framework")
    assert unused(world) == [("gcp.vertex.agent", "no_message", 9), ("framework", "no_call", 1)]


def test_names_are_masked_and_bounded_and_expire(world):
    for number in range(1, MAX_PRODUCERS + 4):
        export(world.agent, span(number, {}), producer=f"tracer {number} for {CARD}")
    counts = dict(UnusedSpans.objects.values_list("producer", "count"))
    assert (len(counts), counts[""]) == (MAX_PRODUCERS + 1, 3) and CARD not in str(counts)
    with time_machine.travel(timezone.now() + timedelta(days=7)):
        sweep_span_traces()
    assert not UnusedSpans.objects.exists()
