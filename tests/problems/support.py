from apps.problems.grouping import group_failures
from apps.problems.models import Problem
from apps.turns.records.details import Failure
from tests.support.details import add_details, detail
from tests.support.records import turn


def failing(tool="find_order", status="error", **members):
    record = turn(**members)
    record["calls"][1] |= {"name": tool, "status": status}
    return record


def fail(world, message=None, *, type="LookupError", tool="find_order", **members):
    """Sends a turn whose tool failed, then the span that says why. The source must keep its values."""
    record = failing(tool, **members)
    assert world.agent.send(record).json()["accepted"] == 1
    if message is not None:
        add_details(world, record["turn_id"], detail(1, "tool", name=tool, error=Failure(type, message)))
    return record


def problems():
    """Runs the job, and returns the problems in the order in which they began."""
    group_failures()
    return list(Problem.objects.order_by("first_seen_at"))
