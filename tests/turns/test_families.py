from apps.audit.actors import operator
from apps.privacy.sweep import sweep_all
from apps.turns import tasks
from apps.turns.models import Turn
from tests.support.evidence import breaks_in
from tests.support.privacy import after, stored_turn_ids
from tests.support.records import turn


def inside(parent, turn_id, **members):
    return turn(turn_id=turn_id, agent={"name": "helper", "parent_turn_id": parent}, **members)


def kept_ids():
    return set(Turn.objects.exclude(kept_at=None).values_list("turn_id", flat=True))


def test_a_flagged_sub_turn_keeps_its_whole_family_in_whatever_order_it_arrives(world):
    world.agent.send(inside("middle", "failed", flags=["error"]), turn(turn_id="unrelated"))
    tasks.keep_families()
    world.agent.send(inside("outer", "middle"), inside("outer", "sibling"), turn(turn_id="outer"))
    tasks.keep_families()
    family = {"failed", "middle", "sibling", "outer"}
    assert kept_ids() == family
    assert Turn.objects.get(turn_id="failed").kept_reason == "flag"

    world.agent.send(inside("sibling", "late"))
    with after(days=8):
        sweep_all(actor=operator())
        assert stored_turn_ids() == family | {"late"}
        assert not breaks_in(world.space.id)
    with after(days=39):
        sweep_all(actor=operator())
        assert not stored_turn_ids()


def test_promoting_a_sub_turn_keeps_its_family_and_a_loop_of_parents_ends(world):
    world.agent.send(inside("b", "a"), inside("a", "b"), inside("a", "c"), turn(turn_id="unrelated"))
    result = world.agent.post("/v1/turns/promote", {"turn_ids": ["c"], "reason": "review"}).json()
    assert (result["promoted"], kept_ids()) == (1, {"a", "b", "c"})
