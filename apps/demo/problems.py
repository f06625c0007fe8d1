"""A problem that began with a new build: the orders agent started to pass on order numbers as customers type them."""

from django.utils import timezone

from apps.demo.recorder import TurnRecorder
from apps.demo.traffic import LONGEST_TALK, Traffic
from apps.turns.records.details import Failure

# By how many days ago, the number of customers that it hit.
_CUSTOMERS = {2: 1, 1: 2, 0: 4}


def fail_to_find_orders(traffic: Traffic, ago: int) -> None:
    talks = [traffic.talk("orders", timezone.now() - LONGEST_TALK) for _ in range(_CUSTOMERS.get(ago, 0))]
    for talk in talks:
        order = f"#{talk.chance.randint(41000, 49999)}"
        talk.hear(f"I'd like to change the address of order {order}.")
        take = TurnRecorder(talk, "order-changes", {"model": "large-2", "prompts": {"changes": "v2"}})
        take.think(1500, 800)
        take.use("find_order", {"order": order}, {"error": "invalid order number"}, 60, status="error")
        take.trace(error=Failure("ValueError", f"Order number '{order}' must have only digits."))
        take.end("I can't find that order. Could you check the number?")
    traffic.send("orders", talks)
