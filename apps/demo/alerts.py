"""The shop's alert rules. It has few turns, so they have long windows and need few of them."""

from apps.approvals.services import approve
from apps.demo.agents import CARRIER_OUTAGE_DAY
from apps.demo.company import Company
from apps.spaces.documents import AlertRule, Alerts, as_json

DAYS_WATCHED = CARRIER_OUTAGE_DAY + 1
RULES = Alerts().rules | {
    "errors": AlertRule("errors", threshold=10, window_minutes=1440, min_turns=5),
    "spend": AlertRule("cost", "Daily spend", threshold=1.2, window_minutes=1440, per_source=False),
}


def set_rules(company: Company) -> None:
    diff = company.propose("alerts", "Judge errors and spend by the day.", rules=as_json(RULES))
    approve(diff, approver=company.people["integration"])
