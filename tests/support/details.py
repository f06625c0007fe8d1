"""Errors and prompts as the OpenTelemetry door hands them over."""

import time

from django.db import transaction

from apps.audit.actors import system
from apps.turns.ingest.enrichment import with_details
from apps.turns.ingest.revising import lock_turns, revise_turns
from apps.turns.records.details import Detail, DetailScreen
from apps.turns.storage.rewriting import Rewrite


def keep_prompts(world, *, prompts=True, **members):
    entry = {"source_id": str(world.source.id), "content_mode": "stored", "prompts": prompts}
    world.configure("recording", sources=[entry], **members)


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def asks_for(tool, **arguments):
    return {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": "c1", "name": tool, "arguments": arguments}],
    }


def returns(value):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": value}]}


def detail(number, kind="model", *, began=None, at=0, lasts=100, **members):
    """`at` and `lasts` are milliseconds."""
    start = (began or time.time_ns()) + at * 10**6
    return Detail(f"{number:016x}", start, start + lasts * 10**6, kind, **members)


@transaction.atomic
def add_details(world, turn_id, *details):
    """Returns whether the turn changed."""
    space = world.space
    source = space.sources.get(id=world.source.id)
    kept = filter(None, map(DetailScreen(space.recording, source.id).keep, details))
    [turn] = lock_turns(space, [turn_id])
    if new := with_details(source, turn, kept):
        revise_turns(space, [Rewrite(turn, new)], cause="late_spans", actor=system("intake"))
    return bool(new)
