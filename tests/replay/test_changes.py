import random
from datetime import UTC, datetime, timedelta

import pytest

from apps.audit.actors import operator
from apps.privacy.sweep import sweep_all
from apps.replay import builds
from apps.replay.models import BuildScan, Stint, Switch
from apps.turns.models import Turn
from tests.replay.support import days_later
from tests.support.records import turn

START = datetime.now(UTC).replace(microsecond=0) - timedelta(days=2)


def at(minute, model, agent="support", **pins):
    started = (START + timedelta(minutes=minute)).isoformat()
    return turn(started_at=started, agent={"name": agent}, build={"pins": {"model": model, **pins}})


def changes(world, **query):
    return world.agent.get("/v1/changes", **query).json()["items"]


def models(world, **query):
    """Oldest first, as (minute, before, after, whether it is a rollback)."""
    return [
        (
            (datetime.fromisoformat(one["at"]) - START) // timedelta(minutes=1),
            one["before"],
            one["after"],
            one["rollback"],
        )
        for one in reversed(changes(world, limit=200, **query))
        if one["kind"] == "model"
    ]


@pytest.mark.parametrize("step", [1, 10, 600])
def test_rollback_shows_and_outlives_its_turns(world, step):
    for number, model in enumerate("ABA"):
        world.agent.send(at(number * step, model))
        builds.follow_builds()
    expected = [(step, "A", "B", False), (2 * step, "B", "A", True)]
    assert models(world) == expected
    with days_later(8):
        sweep_all(actor=operator())
        assert not Turn.objects.exists()
        world.agent.send(at(-1, "A"))
        assert models(world) == expected


def test_second_agent_with_the_same_pins_has_its_own_changes(world):
    world.agent.send(at(0, "A"), at(1, "B"), at(2, "A", "cobrança"), at(3, "B", "cobrança"))
    assert models(world, agent="support") == [(1, "A", "B", False)]
    assert models(world, agent="cobrança") == [(3, "A", "B", False)]


def test_gradual_rollout_is_one_change(world):
    world.agent.send(*(at(minute, model) for minute, model in enumerate("AABABABBABBB")))
    assert models(world) == [(2, "A", "B", False)]


@pytest.mark.parametrize("seed", range(4))
def test_log_is_the_same_in_whatever_order_turns_arrive(world, seed):
    chance = random.Random(seed)
    records = [at(minute, chance.choice("AABC")) for minute in chance.sample(range(250), 30)]
    for start in range(0, 30, 3):
        world.agent.send(*records[start : start + 3])
        builds.catch_up()
    piecemeal = models(world)
    for model in (Switch, Stint, BuildScan):
        model.objects.all().delete()
    assert piecemeal == models(world) != []


def test_job_finds_a_row_that_committed_late(world, monkeypatch):
    monkeypatch.setattr(builds, "BATCH", 2)
    world.agent.send(at(0, "A"), at(1, "A"), at(2, "B"))
    BuildScan.objects.create(id=1, read_through=Turn.objects.latest("id").id)
    assert models(world) == []
    builds.follow_builds()
    assert models(world) == [(2, "A", "B", False)]


def test_every_kind_is_listed_and_paged_without_loss(world):
    digest = "sha256:" + "a" * 64
    pins = {
        "prompts": {"a\0": "2"},
        "assembler": "2",
        "tool_schemas": {"find": digest},
        "corpus_digest": digest,
    }
    world.agent.send(at(0, "A", prompts={"old": "1"}), at(1, "B", **pins, niadra={"compiler": "7"}))
    world.configure("recording", kept_days=60)
    world.configure("recording", kept_days=30)

    whole = changes(world, agent="support")
    assert [(one["kind"], one["name"], one["rollback"]) for one in whole[:2]] == [
        ("config", "recording", True),
        ("config", "recording", False),
    ]
    assert [(one["kind"], one["name"], one["before"], one["after"]) for one in whole[4:]] == [
        *(("prompt", "a\0", None, "2"), ("prompt", "old", "1", None), ("model", None, "A", "B")),
        *(("code", "assembler", None, "2"), ("code", "find", None, digest)),
        *(("data", None, None, digest), ("compiler", None, None, "7")),
    ]
    paged, query = [], {"limit": 2}
    while query.get("cursor", True):
        page = world.agent.get("/v1/changes", **query).json()
        paged, query = paged + page["items"], query | {"cursor": page["next_cursor"]}
    assert paged == whole
    assert world.agent.get("/v1/changes", cursor="9" * 30 + "_1").status_code == 422
