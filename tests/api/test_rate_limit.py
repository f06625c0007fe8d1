import time_machine
from django.utils import timezone

from tests.support.records import turn


def test_key_over_its_limit_waits_a_second_and_no_other_does(world, settings):
    settings.RATE_LIMIT = 2
    with time_machine.travel(timezone.now(), tick=False) as clock:
        answers = [world.agent.send(turn()) for _ in range(3)]
        assert [answer.status_code for answer in answers] == [200, 200, 429]
        assert (answers[2].json()["code"], answers[2]["Retry-After"]) == ("rate_limited", "1")
        assert world.key("track").send(turn()).status_code == 200
        assert world.agent.post("/v1/context", {}).status_code == 200
        assert {world.agent.get("/v1/sdk/profile").status_code for _ in range(3)} == {200}
        clock.shift(1)
        assert world.agent.send(turn()).status_code == 200
