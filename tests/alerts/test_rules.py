import random
from datetime import UTC, datetime, timedelta

import pytest

from apps.alerts import watching
from apps.alerts.models import Alert
from apps.alerts.watching import check_all
from apps.audit.actors import operator
from apps.core.errors import Invalid
from apps.spaces.services.sources import revoke_source
from tests.problems.support import fail
from tests.scores.support import given
from tests.support.privacy import ago
from tests.support.records import turn


def previewed(scene):
    return scene.world.api().post("/v1/alerts/preview", scene.rule).json()


def test_errors_start_over_the_limit_with_enough_turns_and_end_once_calm(scene):
    scene.watch("errors", threshold=20, min_turns=5)
    for good, bad, told in [
        (0, 4, []),  # Too few.
        (4, 1, []),  # At the limit, not over it.
        (3, 2, ["started"]),
        (0, 1, ["started"]),  # Too few to start, but it has not recovered.
        (5, 0, ["started"]),
        (1, 4, ["started"]),  # One calm check did not end it.
        (5, 0, ["started"]),
        (5, 0, ["started", "recovered"]),
    ]:
        scene.send(good, bad)
        scene.run()
        check_all()
        assert scene.told == told
    [alert] = scene.world.api().get("/v1/alerts", status="ended").json()["items"]
    assert (alert["value"], alert["count"], alert["peak"]) == (40, 5, 100)


def test_busy_source_does_not_hide_a_broken_one_and_no_turns_is_not_called_recovery(scene):
    broken = scene.world.new_source()
    scene.watch("errors", threshold=50)
    scene.send(20)
    scene.send(bad=2, agent=scene.world.key("track", source=broken))
    scene.run(15)
    assert (scene.told, Alert.objects.get().source) == (["started", "no_data"], broken)
    scene.rule["per_source"] = False
    assert previewed(scene)["times"] == 0


def thumbs(value):
    def give(scene):
        scene.world.agent.send(record := turn())
        score = {"turn_id": record["turn_id"], "name": "feedback", "value": value}
        assert scene.world.agent.post("/v1/scores", score).status_code < 300

    return give


def sending(**members):
    return lambda scene: scene.send(1, **members)


def refused(count):
    return lambda scene: scene.world.agent.send(*[{"turn_id": "x"}] * count)


@pytest.mark.parametrize(
    ("rule", "within", "over"),
    [
        ({"kind": "latency", "threshold": 3000}, sending(latency_ms=3000), sending(latency_ms=3001)),
        (
            {"kind": "slow_turns", "threshold": 5, "slower_than_ms": 8000},
            sending(latency_ms=8000),
            sending(latency_ms=8001),
        ),
        ({"kind": "cost", "threshold": 0.002}, sending(cost={"usd": 0.002}), sending()),
        ({"kind": "bad_scores", "threshold": 50, "score": "feedback"}, thumbs(1), thumbs(-1)),
        ({"kind": "refusals", "threshold": 2}, refused(2), refused(3)),
        (
            {"kind": "errors", "threshold": 0, "agent": "billing"},
            lambda scene: scene.send(bad=1),
            lambda scene: scene.world.agent.send(turn(agent={"name": "billing"}, flags=["error"])),
        ),
    ],
)
def test_each_kind_fires_only_over_its_limit(scene, rule, within, over):
    scene.world.configure("measurement", prices={"m1": {"input": 10, "cached": 1, "output": 20}})
    scene.watch(**rule)
    within(scene)
    scene.run()
    assert scene.told == []
    over(scene)
    scene.run()
    assert scene.told == ["started"]
    scene.run(10)
    assert (len(scene.told), previewed(scene)["times"]) == (2, 1)


def test_preview_says_when_it_could_not_measure(scene):
    scene.watch("cost", threshold=0)
    assert not previewed(scene)["has_data"]
    scene.send(1)
    scene.run()
    assert (scene.told, previewed(scene)["cost_is_partial"]) == ([], True)


def test_each_new_problem_is_told_once_it_has_enough_turns_and_never_again(scene):
    scene.watch("new_problem", min_turns=2, window_minutes=30)
    for tools, started in [("a", 0), ("a", 1), ("bb", 2), ("a", 2)]:
        for tool in tools:
            fail(scene.world, tool=tool)
        scene.run()
        assert scene.told == ["started"] * started
    scene.run(60)
    fail(scene.world, tool="a")
    scene.run()
    assert scene.told == ["started", "started", "no_longer_new", "no_longer_new"]


def test_silence_needs_earlier_turns_and_lasts_until_one_comes(scene):
    rare, retired = scene.world.new_source(), scene.world.new_source()
    scene.watch("silence", min_turns=3, window_minutes=60)
    scene.send(3)
    scene.send(2, agent=scene.world.key("track", source=rare))
    scene.send(3, agent=scene.world.key("track", source=retired))
    scene.run(60)
    assert scene.told == []
    scene.run()
    assert scene.told == ["started", "started"]
    revoke_source(retired, reason="Replaced", actor=operator())
    scene.run(3 * 1440)
    assert scene.told[2:] == ["source_revoked"]
    scene.send(1)
    scene.run()
    assert scene.told[3:] == ["recovered"]


def test_long_turn_counts_although_its_window_was_already_checked(scene):
    scene.watch("latency", threshold=60_000)
    started_at = datetime.now(UTC).isoformat()
    scene.run(10)
    scene.send(1, started_at=started_at, latency_ms=600_000)
    scene.run()
    assert scene.told == ["started"]
    scene.run(10)
    assert scene.told == ["started", "no_data"]


@pytest.mark.parametrize("seed", range(2))
def test_job_with_outages_tells_exactly_what_the_preview_shows(scene, seed):
    dice = random.Random(seed)
    scene.watch("errors", threshold=40, min_turns=2, window_minutes=dice.choice([5, 10]))
    for _ in range(30):
        scene.send(*dice.choice([(2, 0), (2, 0), (1, 1), (0, 1)]))
        (scene.run if dice.random() < 0.4 else scene.wait)(dice.choice([5, 5, 10, 100]))
    scene.run(20)
    fired, members = (
        scene.world.api().get("/v1/alerts").json()["items"],
        ("started_at", "ended_at", "value", "peak"),
    )
    assert [[one[name] for name in members] for one in fired] == [
        [one[name] for name in members] for one in previewed(scene)["firings"]
    ]
    assert scene.told[::2] == ["started"] * len(fired) and len(scene.told) == 2 * len(fired) > 2


def test_second_worker_that_overtakes_the_first_or_a_crash_tells_nothing_twice(scene, monkeypatch):
    scene.watch("errors", threshold=0)
    scene.send(bad=1)
    with monkeypatch.context() as patch:
        patch.setattr("apps.webhooks.feed.publish", lambda *_, **__: 1 / 0)
        scene.run()
    assert not Alert.objects.exists()

    def overtaken(*args):
        monkeypatch.undo()
        found = watching.episodes_of(*args)
        check_all()
        return found

    monkeypatch.setattr(watching, "episodes_of", overtaken)
    check_all()
    assert scene.told == ["started"]


def test_new_rule_ignores_the_past_and_only_a_change_of_condition_ends_an_alert(scene):
    scene.send(bad=1)
    scene.wait(30)
    scene.watch("errors", threshold=0)
    scene.send(bad=1)
    scene.run()
    scene.watch("errors", threshold=0, name="Renamed", emails=["a@example.com"])
    assert scene.told == ["started"]
    scene.watch("errors", threshold=0, enabled=False)
    assert scene.told == ["started", "rule_changed"]
    scene.clock.shift(timedelta(days=91))
    watching.prune()
    assert not Alert.objects.exists()


def test_default_rules_fire_in_a_new_space(scene):
    check_all()
    scene.send(10, 10)
    scene.run()
    assert "errors" in Alert.objects.values_list("rule_id", flat=True)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ({"kind": "errors"}, "threshold: required"),
        ({"kind": "errors", "threshold": 100}, "under 100"),
        ({"kind": "errors", "threshold": 1, "window_minutes": 7}, "window_minutes"),
        ({"kind": "refusals", "threshold": 1, "agent": "a"}, "does not apply"),
        ({"kind": "silence", "emails": ["a@example.com\nBcc: b@example.com"]}, "emails"),
        ({"kind": "silence", "source_id": "00000000-0000-0000-0000-000000000001"}, "not in this space"),
    ],
)
def test_rule_that_could_not_work_is_refused(world, rule, cause):
    with pytest.raises(Invalid) as refusal:
        world.configure("alerts", rules={"rule": rule})
    answer = world.api().post("/v1/alerts/preview", rule)
    assert cause in refusal.value.detail and cause in answer.text and answer.status_code == 422


@pytest.mark.parametrize(("good", "minutes"), [(0, 20), (1, 20), (0, 65)])
def test_turns_that_hang_before_they_fail_make_one_alert(scene, good, minutes):
    scene.watch("errors", threshold=20)
    if good:
        for _ in range(minutes // 5):
            scene.send(good)
            scene.run()
    else:
        scene.run(minutes)
    for bad in 1, 1, 1, 1, 1, 0, 0:
        if bad:
            scene.send(bad=bad, started_at=ago(minutes=minutes))
        if good:
            scene.send(good)
        scene.run()
        assert not bad or scene.told == ["started"]
    assert scene.told == ["started", "recovered" if good else "no_data"]


def test_late_good_turns_do_not_end_an_alert_in_the_past_while_it_goes_on(scene):
    scene.watch("errors", threshold=50)
    for _ in range(5):
        scene.send(bad=1)
        scene.run()
    for minutes in (10, 15):
        scene.send(2, started_at=ago(minutes=minutes))
    scene.send(bad=1)
    scene.run()
    assert scene.told == ["started"]


def test_rule_counts_the_current_scores_of_its_name(scene):
    scene.watch("bad_scores", threshold=0, score="Feedback")
    scene.world.agent.send(first := turn(), second := turn())
    for of, name, value in (
        (first, "feedback", -1),
        (first, "feedback", 1),
        (first, "tone", -1),
        (second, "feedback", -1),
    ):
        given(scene.world.agent, of, name, value=value)
    scene.run()
    assert list(Alert.objects.values_list("value", "count")) == [(50, 2)]


@pytest.mark.parametrize(("name", "told"), [("", []), ("review", ["started"])])
def test_reviewing_bad_turns_alerts_only_a_rule_that_asks_for_reviews(scene, name, told):
    scene.watch("bad_scores", threshold=0, score=name)
    scene.world.agent.send(sent := turn())
    given(scene.world.api(), sent, "review", label="bad")
    scene.run()
    assert scene.told == told
