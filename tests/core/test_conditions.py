from django.db.models import F

from apps.core.db.conditions import condition
from apps.turns.models import Turn
from tests.support.records import turn


def test_a_condition_binds_its_values_and_survives_negation_and_nesting(world):
    world.agent.send(turn(turn_id="a"), turn(turn_id="b"))
    named = condition("{id} = {name} OR {id} = {odd}", id=F("turn_id"), name="a", odd="' OR 1=1 -- {id} %s")
    nested = Turn.objects.filter(id__in=Turn.objects.filter(named).values("id"))
    for rows, expected in ((nested, "a"), (Turn.objects.exclude(named), "b")):
        assert list(rows.values_list("turn_id", flat=True)) == [expected]
