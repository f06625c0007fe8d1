from datetime import UTC, datetime, timedelta
from random import Random

import pytest

from apps.turns.queries.search import TurnFilter, matching_turns, neighbours, search_turns
from tests.support.records import turn


@pytest.mark.parametrize("nearby", [1, 10, 1000])
def test_filtered_pages_are_the_same_by_time_and_by_cohort(world, monkeypatch, nearby):
    monkeypatch.setattr("apps.turns.queries.listing.NEARBY", nearby)
    chance, noon = Random(1), datetime(2026, 3, 10, 12, tzinfo=UTC)
    world.agent.send(
        *(
            turn(
                agent={"name": chance.choice("aab")},
                flags=chance.choice([[], [], ["error"]]),
                started_at=(
                    noon + timedelta(seconds=chance.choice([0, 0.25, 0.5, 1, 9.5, 10, 3600]))
                ).isoformat(),
            )
            for _ in range(50)
        )
    )
    space = world.space
    for wanted in (
        TurnFilter(agent="b"),
        TurnFilter(flags=["error"]),
        TurnFilter(blocker="none", tier="short"),
    ):
        expected = list(matching_turns(space, wanted).order_by("-started_at", "-id"))
        page = search_turns(space, wanted, limit=4)
        found = page.items
        while page.next_cursor:
            page = search_turns(space, wanted, page.next_cursor, limit=4)
            found += page.items
        assert found == expected
        assert neighbours(space, wanted, expected[5]) == (expected[4], expected[6])
