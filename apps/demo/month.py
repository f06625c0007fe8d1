"""Makes the demo's month of data a day at a time, with the clock set back to each day."""

from collections.abc import Callable
from datetime import datetime, timedelta
from uuid import UUID

import msgspec
from django.db import transaction
from django.utils import timezone

from apps.alerts.watching import check_all
from apps.approvals.services import reject
from apps.audit.actors import system
from apps.complaints import referrals
from apps.conversations.selectors import conversation_key
from apps.core import wire
from apps.core.days import day_of, start_of
from apps.demo import access_review, agents, alerts, provisioning, recall, second_person, time_travel
from apps.demo.company import Company
from apps.demo.problems import fail_to_find_orders
from apps.demo.recorder import Talk
from apps.demo.traffic import LONGEST_TALK, Traffic
from apps.evidence.sealing import seal_all
from apps.measurement.settling import forget_old_slots, settle_all
from apps.otel.sampling import settle_samples
from apps.privacy.holds import place_hold
from apps.privacy.sweep import sweep_all
from apps.privacy.targets import conversation_target
from apps.problems.grouping import group_failures
from apps.replay.assertions import Assertion
from apps.replay.builds import follow_builds
from apps.replay.runs import RunReport, report_run
from apps.replay.scenarios import create_scenario
from apps.turns.ingest.intake import take_turns
from apps.turns.storage.keeping import promote

DAYS = 30
# Someone whose conversation is waiting to be looked up.
CUSTOMER_PHONE = "+12025550143"


def first_day(now: datetime) -> datetime:
    return start_of(day_of(now)) - timedelta(days=DAYS - 1)


@transaction.atomic
def live_a_month(password: str, progress: Callable[[int], None]) -> None:
    """Runs in one transaction, so that an interrupted run leaves no partial month behind."""
    now = timezone.now()
    with time_travel.to(first_day(now)) as clock:
        story = Story(Company(password))
        alerts.set_rules(story.company)
        for number in range(DAYS):
            start, ago = first_day(now) + timedelta(days=number), DAYS - 1 - number
            end = min(start + timedelta(hours=23), now - timedelta(minutes=1))
            clock.move_to(max(start, end))
            seal_all()
            story.traffic.send_day(start, end, ago)
            story.play(ago)
            second_person.play(story.company, ago)
            fail_to_find_orders(story.traffic, ago)
            for job in (
                settle_samples,
                settle_all,
                forget_old_slots,
                follow_builds,
                group_failures,
                referrals.settle,
            ):
                job()
            if ago <= alerts.DAYS_WATCHED:
                check_all()
            sweep_all(actor=system("retention"))
            progress(number + 1)


class Story:
    """What the shop's people do, by how many days ago they did it."""

    def __init__(self, company: Company) -> None:
        self.company, self.traffic = company, Traffic(company)
        self.actors = {role: person.actor for role, person in company.people.items()}

    def play(self, ago: int) -> None:
        match ago:
            case 28:
                access_review.forget_a_token(self.company)
                provisioning.join(self.company)
            case 10:
                access_review.review_access(self.company)
                provisioning.leave()
            case 25:
                self._complain(ago, "ZD-4127", "Says the jacket was offered at a lower price.")
            case 16:
                diff = self.company.propose("recording", "Keep more for the quality review.", sample_rate=0.5)
                reject(
                    diff,
                    reason="Half of all conversations is more than a review needs.",
                    reviewer=self.company.people["security"],
                )
            case 12:
                talk, key = self._complain(ago, "ZD-4388", "Disputes the price with their bank.")
                self._refer(key, "ZD-4388", "The bank has opened a chargeback.")
                target = conversation_target(self.company.space(), talk.id)
                place_hold(
                    self.company.space(), target, reason="Chargeback CB-2210.", actor=self.actors["security"]
                )
            case 8:
                self._make_scenario(ago)
            case 7 | 5:
                self._run_scenario(ago, failures=0)
            case 3:
                self._run_scenario(ago, failures=9)
                _talk, key = self._complain(ago, "ZD-4610", "Was quoted $20 less than the checkout charged.")
                self._refer(key, "ZD-4610", "The customer has written to a consumer agency.")
            case 2:
                recall.allow_recall(self.company)
                recall.remember_a_call(self.company, self.traffic, ago)
            case 1:
                talk = self._sell(ago, phone=CUSTOMER_PHONE)
                key = conversation_key(self.company.space(), talk.id)
                self._refer(key, "ZD-4702", "Asks what we have recorded about them.", kind="export")
                self._send_too_much()
                reason = "Billing turns cannot be replayed while only their digests are kept."
                self.company.propose("recording", reason, sources=self.company.modes(billing="stored"))

    def _sell(self, ago: int, *, phone: str = "", misquote: bool = False) -> Talk:
        talk = self.traffic.talk("sales", timezone.now() - LONGEST_TALK, phone)
        agents.sell(talk, ago, misquote=misquote)
        self.traffic.send("sales", [talk])
        return talk

    def _complain(self, ago: int, ticket: str, note: str) -> tuple[Talk, UUID]:
        talk, space = self._sell(ago, misquote=True), self.company.space()
        key = conversation_key(space, talk.id)
        promote(
            space,
            conversation_key=key,
            reason="complaint",
            ticket=ticket,
            note=note,
            actor=self.actors["review"],
        )
        return talk, key

    def _refer(self, key: UUID, ticket: str, reason: str, *, kind: str = "hold") -> None:
        referrals.refer(
            self.company.space(), key, kind, reason=reason, ticket=ticket, actor=self.actors["review"]
        )

    def _send_too_much(self) -> None:
        """Sends full values from a source that may keep only digests, so that its page shows a refusal."""
        talk = self.traffic.talk("billing", timezone.now() - LONGEST_TALK)
        talk.mode = "stored"
        agents.send_invoice(talk, 1)
        take_turns(self.company.key("billing").source, msgspec.json.encode({"turns": talk.turns}))

    def _make_scenario(self, ago: int) -> None:
        self.scenario = create_scenario(
            self.company.space(),
            turn_ids=[self._sell(ago).turns[0]["turn_id"]],
            name="Quotes the catalogue's price",
            assertions=[
                Assertion("searches", "tool_called", {"tool": "search_products"}),
                Assertion("price_is_right", "claims_match_state"),
                Assertion("stays_quick", "budget", {"max_tool_calls": 2}),
            ],
            actor=self.actors["integration"],
        )

    def _run_scenario(self, ago: int, *, failures: int) -> None:
        def outcome(run: int, assertion: Assertion) -> dict[str, str]:
            failed = assertion.id == "price_is_right" and run <= failures
            detail = (
                {"detail": "The price in the reply is not the one that the search returned."}
                if failed
                else {}
            )
            return {
                "id": assertion.id,
                "kind": assertion.kind,
                "outcome": "fail" if failed else "pass",
                **detail,
            }

        played = {
            "scenario_id": str(self.scenario.id),
            "turn_id": self.scenario.turn_ids[0],
            "status": "completed",
        }
        report = {
            "scenario_ids": [str(self.scenario.id)],
            "build": {"pins": agents.sales_pins(ago)},
            "vary": ["prompts"],
            "results": [
                played | {"run": run, "assertions": [outcome(run, one) for one in self.scenario.assertions]}
                for run in range(1, 11)
            ],
        }
        report_run(self.company.space(), wire.convert(report, RunReport), actor=self.actors["integration"])
