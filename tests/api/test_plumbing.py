import base64
import json

import pytest

from tests.support.records import turn


@pytest.mark.parametrize("moment", ["0001-01-01T00:00:00+05:00", "9999-12-31T23:59:59-05:00", "2026-01-01"])
def test_cursor_with_an_impossible_time_is_refused(world, moment):
    cursor = base64.urlsafe_b64encode(json.dumps([moment, 1]).encode()).decode()
    answer = world.agent.post("/v1/turns/search", {"cursor": cursor})
    assert (answer.status_code, answer.json().get("detail")) == (422, "cursor: not one that this list gave")


def test_repeated_answer_is_not_cacheable_either(world):
    world.agent.send(turn(turn_id="t1"))
    body = {"turn_ids": ["t1"], "reason": "complaint"}
    first, again = (world.agent.post("/v1/turns/promote", body, Idempotency_Key="k") for _ in range(2))
    assert (again.status_code, again.content) == (200, first.content)
    assert again.get("Cache-Control") == "no-store"
