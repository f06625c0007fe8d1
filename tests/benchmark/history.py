"""The three weeks before the benchmark's own: what people kept, held and erased, and the totals left."""

import random
from datetime import UTC, datetime, timedelta

import time_machine

from tests.benchmark.population import record, send

DAYS = range(29, 7, -1)
TURNS_A_DAY = 200
# Of the first day, so only their promotion or their hold keeps them.
PROMOTED, HELD = "earlier-0", "earlier-3"
KEPT_TURN = "earlier-1"


def live_through_history():
    from apps.audit.actors import operator
    from apps.evidence.sealing import seal_all
    from apps.privacy.erasure.job import erase_what_is_due
    from apps.privacy.sweep import sweep_all
    from tests.support.world import World

    now, chance = datetime.now(UTC), random.Random(0)
    with time_machine.travel(now - timedelta(days=DAYS[0] + 1)):
        world = World()
        world.configure("recording", sample_rate=0.05)
        world.configure("measurement", prices={"model-1": {"input": 3, "output": 15}})
        # No worker runs here, so its deliveries only wait.
        endpoint = {"endpoint_id": "alerts", "url": "https://receiver.invalid/", "event_types": ["*"]}
        world.configure("webhook-endpoints", [endpoint])
    for position, ago in enumerate(DAYS):
        first, day = position * TURNS_A_DAY, now - timedelta(days=ago)
        records = [
            record(number, chance, day)
            | {"turn_id": f"earlier-{number}", "conversation_id": f"earlier-{number // 8}"}
            for number in range(first, first + TURNS_A_DAY)
        ]
        send(records, day, messages_every=1)
        with time_machine.travel(day):
            _act(world.space, records)
            erase_what_is_due()
            seal_all()
    sweep_all(actor=operator())


def _act(space, records):
    """Each day three promotions, three holds, three erasures, a referral and a scenario."""
    from apps.audit.actors import operator
    from apps.complaints.referrals import refer
    from apps.privacy.erasure.requests import request_erasure
    from apps.privacy.holds import place_hold
    from apps.privacy.targets import conversation_target
    from apps.replay.assertions import Assertion
    from apps.replay.scenarios import create_scenario
    from apps.turns.storage.keeping import promote

    targets, actor = [conversation_target(space, one["conversation_id"]) for one in records[::8]], operator()
    for target in targets[:3]:
        promote(space, conversation_key=target.key, reason="complaint", ticket="T-1", actor=actor)
    for target in targets[3:6]:
        place_hold(space, target, reason="Dispute", actor=actor)
    for target in targets[6:9]:
        request_erasure(space, target, actor=actor)
    refer(space, targets[1].key, "hold", reason="Dispute", actor=actor)
    create_scenario(
        space,
        turn_ids=[next(one["turn_id"] for one in records if one["content_mode"] == "stored")],
        name=f"Finds the order of {records[0]['turn_id']}",
        assertions=[Assertion("looks", "tool_called", {"tool": "find_order"})],
        actor=actor,
    )
