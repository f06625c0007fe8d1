"""The page of a turn that real instrumentations recorded."""

import pytest

from apps.turns.models import Turn
from tests.otel.captured import exports_of, items_of, send
from tests.otel.producers import shop
from tests.support.details import keep_prompts


@pytest.mark.parametrize("name", ["openinference-langgraph", "pydantic-ai", "vercel-ai-6", "genai-logs"])
def test_each_turn_shows_its_question_its_answer_and_its_prompts(world, name):
    keep_prompts(world)
    send(world.agent, items_of(exports_of(name)))
    pages = world.pages()
    turns = Turn.objects.filter(parent_turn_id="").order_by("started_at")
    for turn, (question, (_tools, answer)) in zip(turns, shop.SCRIPT.items(), strict=True):
        path = f"/s/acme-sandbox/turns/{turn.turn_id}/"
        shown = pages.get(path).context
        assert [line.text for line in shown["lines"] if line.speaker] == [question, answer]
        assert shown["timeline"].has_starts
        assert shown["cost"].usd
        assert len(shown["blockers"]) == 1
        last_model_call = [row for row in shown["timeline"].rows if row.call.kind == "model"][-1]
        assert answer in pages.get(f"{path}calls/{last_model_call.position}/").text
