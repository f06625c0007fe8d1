"""Holds and erasures through the API, with their jobs run at once."""

from datetime import UTC, datetime, timedelta

import time_machine

from apps.privacy.erasure import run_erasures
from apps.turns.models import Turn
from tests.support.records import PHONE

CUSTOMER = {"type": "phone_e164", "value": PHONE}
SOMEONE_ELSE = {"type": "phone_e164", "value": "+5511987654321"}
EMAIL = {"type": "email", "value": "customer@example.com"}


def after(**delay):
    return time_machine.travel(datetime.now(UTC) + timedelta(**delay))


def ago(**delay):
    return (datetime.now(UTC) - timedelta(**delay)).isoformat()


def stored_turn_ids():
    return set(Turn.objects.values_list("turn_id", flat=True))


def ids(*records):
    return {record["turn_id"] for record in records}


class Officer:
    """A key with the `admin` scope."""

    def __init__(self, world):
        self.api = world.key("admin")

    def hold(self, reason="Case 2041", **target):
        response = self.api.post("/v1/legal-holds", {"reason": reason, **target})
        assert response.status_code == 201, response.text
        return response.json()["hold_id"]

    def release(self, hold_id):
        response = self.api.post(f"/v1/legal-holds/{hold_id}/release", {"reason": "Case closed"})
        assert response.status_code == 200, response.text

    def request(self, **target):
        [member] = target
        response = self.api.post("/v1/forget", {"target": member.removesuffix("_id"), **target})
        assert response.status_code == 202, response.text
        return response.json()

    def forget(self, **target):
        return self.follow(self.request(**target))

    def follow(self, erasure):
        run_erasures()
        return self.api.get(f"/v1/forget/{erasure['request_id']}").json()
