"""What a diff would do, worked out from the space's own data."""

from collections import defaultdict
from collections.abc import Callable
from copy import copy
from datetime import date
from operator import not_
from typing import Any
from uuid import UUID

from django.db.models import Count, Q, Sum
from django.utils.translation import gettext as _
from msgspec import Struct

from apps.access.models import AccessRequest
from apps.alerts.preview import preview
from apps.alerts.wording import name_of
from apps.approvals import traffic
from apps.approvals.models import Diff
from apps.conversations.selectors import is_held
from apps.core.days import start_of
from apps.core.errors import Conflict
from apps.measurement.pricing import rates_of
from apps.recall.exposure import Exposure, SourceEdit, exposure_change
from apps.replay.selectors import scenarios_broken_by
from apps.spaces.documents import (
    SHORT_TIER,
    AlertRule,
    Alerts,
    ContentMode,
    Features,
    Measurement,
    Policy,
    Recording,
    WebhookEndpoint,
    keeps_more,
)
from apps.spaces.models import Refusal, Space
from apps.spaces.services.sources import edited_copy
from apps.turns.models import Cohort, DailyTokens
from apps.turns.records.usage import Usage
from apps.turns.storage.cohorts import blockers_of, where_blockers
from apps.turns.storage.retention import (
    complaint_messages,
    expired_turns,
    kept_messages,
    live_turns,
    messages_expired_by,
    recent_messages,
)
from apps.turns.storage.totals import TOKEN_COLUMNS, TOKEN_KEY

# In a space with up to this many turns and as many messages, the consequences are quick enough to load with the page.
FEW_TURNS = 5000
PRICED_DAYS = 30


class SourceTraffic(Struct):
    source_id: UUID
    name: str
    turns_a_day: float


class ModeChange(SourceTraffic):
    before: ContentMode
    after: ContentMode
    otlp_before: ContentMode
    otlp_after: ContentMode


class StoredSource(Struct):
    source_id: UUID
    name: str
    content_mode: ContentMode
    otlp_mode: ContentMode
    keeps_message_text: bool
    # The requests that were refused in the last week because recording was off.
    requests_turned_away: int


class Storage(Struct):
    sources: list[StoredSource]
    default_mode: ContentMode
    short_days: int
    kept_days: int
    complaint_days: int
    scenario_days: int
    sample_rate: float

    @property
    def sample_percent(self) -> float:
        return self.sample_rate * 100


class BrokenScenario(Struct):
    scenario_id: UUID
    name: str


class Destination(Struct):
    endpoint_id: str
    url: str
    # How many of the last week's events the endpoint would have been sent, before and after the change.
    events_before: int
    events_after: int


class RepricedModel(Struct):
    model: str
    # These cover the last 30 days. The cost is None for a model with no price.
    calls: int
    usd_before: float | None
    usd_after: float | None


class ChangedRule(Struct):
    rule_id: str
    name: str
    # How often it would have fired in the last week. None where there is no such rule, or it is off.
    times_before: int | None
    times_after: int | None
    # Its alerts that are firing now, which approving ends.
    alerts_ended: int


class Consequences(Struct):
    """What approving a diff would do. Rates are means over the last week, and members that it does not affect
    stay empty.
    """

    mode_changes: list[ModeChange] = []
    start_keeping_prompts: list[SourceTraffic] = []
    stop_keeping_prompts: list[SourceTraffic] = []
    # The sources that now send in a mode that would no longer be allowed, with how many such turns they send
    # a day.
    refused_sources: list[SourceTraffic] = []
    turns_deleted: int = 0
    messages_deleted: int = 0
    turns_kept_longer: int = 0
    messages_kept_longer: int = 0
    turns_stop_being_replayable: int = 0
    turns_start_being_replayable: int = 0
    replayable_a_day_before: float = 0
    replayable_a_day_after: float = 0
    sampled_a_day_before: float = 0
    sampled_a_day_after: float = 0
    broken_scenarios: list[BrokenScenario] = []
    starts_storing: Storage | None = None
    stops_storing: list[SourceTraffic] | None = None
    feed_on: bool | None = None
    destinations: list[Destination] = []
    repriced_models: list[RepricedModel] = []
    changed_rules: list[ChangedRule] = []
    newly_released: list[Exposure] = []
    no_longer_released: list[Exposure] = []
    unused_purposes: list[str] = []

    @property
    def is_empty(self) -> bool:
        return self == Consequences()


def consequences_of(diff: Diff) -> Consequences:
    if not diff.is_open:
        raise Conflict(_("This diff can no longer be approved, so it has no consequences."))
    return _BY_TYPE[diff.type](diff.space, *diff.sides)


def consequences_of_request(request: AccessRequest) -> Consequences:
    """Only a request about a source has any that can be counted."""
    if not request.is_pending:
        raise Conflict(_("This request was already decided, or has lapsed."))
    if not (source := request.source):
        return Consequences()
    change = SourceEdit(source).exposure_change(edited_copy(source, request.source_after))
    return Consequences(newly_released=change.gained, no_longer_released=change.lost)


def are_quick(diff: Diff) -> bool:
    return not any(rows.all()[FEW_TURNS:].exists() for rows in (diff.space.turns, diff.space.messages))


def _recording(space: Space, before: Recording, after: Recording) -> Consequences:
    found, rates = Consequences(), traffic.turns_a_day(space)
    _add_modes(found, space, before, after, rates)
    _add_retention(found, space, before, after)
    _add_replay(found, space, before, after, rates)
    if found.turns_deleted or found.turns_stop_being_replayable:
        found.broken_scenarios = [
            BrokenScenario(scenario.id, scenario.name) for scenario in scenarios_broken_by(space, after)
        ]
    if before.sample_rate != after.sample_rate:
        found.sampled_a_day_before, found.sampled_a_day_after = (
            round(sum(rates.values()) * side.sample_rate, 1) for side in (before, after)
        )
    return found


def _add_modes(
    found: Consequences, space: Space, before: Recording, after: Recording, rates: dict[Cohort, float]
) -> None:
    sending = traffic.by_source(rates)
    refused = traffic.by_source(
        {
            cohort: rate
            for cohort, rate in rates.items()
            if _is_over(cohort, after) and not _is_over(cohort, before)
        }
    )
    for source in space.sources.filter(revoked_at=None).order_by("name"):
        was, will_be = before.mode_of(source.id), after.mode_of(source.id)
        otlp_was, otlp_will_be = before.otlp_mode_of(source.id), after.otlp_mode_of(source.id)
        if (was, otlp_was) != (will_be, otlp_will_be):
            rate = sending.get(source.id, 0)
            found.mode_changes.append(
                ModeChange(source.id, source.name, rate, was, will_be, otlp_was, otlp_will_be)
            )
        if (keeps := after.keeps_prompts(source.id)) != before.keeps_prompts(source.id):
            affected = found.start_keeping_prompts if keeps else found.stop_keeping_prompts
            affected.append(SourceTraffic(source.id, source.name, sending.get(source.id, 0)))
        if source.id in refused:
            found.refused_sources.append(SourceTraffic(source.id, source.name, refused[source.id]))


def _is_over(cohort: Cohort, recording: Recording) -> bool:
    """Says whether intake would refuse these turns for keeping more than their source may.

    Turns made from spans are never refused for that, because intake drops their values instead.
    """
    sent: Any = cohort.content_mode
    return cohort.fidelity == "gold" and keeps_more(sent, recording.mode_of(cohort.source_id))


def _add_retention(found: Consequences, space: Space, before: Recording, after: Recording) -> None:
    settings = ("kept_days", "days_for_complaints", "scenario_days")
    if any(getattr(after, days) < getattr(before, days) for days in settings):
        live = live_turns(space)
        found.turns_deleted = sum((tier & live).count() for tier in expired_turns(space, after))
        found.messages_deleted = messages_expired_by(space, after).count()
    longer, complaints = Q(), complaint_messages(space).exclude(is_held(space))
    if after.kept_days > before.kept_days:
        others = kept_messages(space).exclude(is_held(space)).exclude(id__in=complaints.values("id"))
        found.messages_kept_longer = others.count()
        longer |= Q(kept_since__isnull=False, complaint_at=None)
    if after.days_for_complaints > before.days_for_complaints:
        found.messages_kept_longer += complaints.count()
        longer |= Q(kept_since__isnull=False, complaint_at__isnull=False)
    if after.scenario_days > before.scenario_days:
        longer |= Q(kept_since__isnull=False, last_run_at__isnull=False)
    if longer:
        found.turns_kept_longer = live_turns(space).filter(longer).count()


def _add_replay(
    found: Consequences, space: Space, before: Recording, after: Recording, rates: dict[Cohort, float]
) -> None:
    if before.required_pins != after.required_pins:
        cohorts = space.cohorts.all()
        was, will_be = (where_blockers(cohorts, side.required_pins, not_) for side in (before, after))
        turns = live_turns(space)
        found.turns_stop_being_replayable = turns.filter(cohort__in=cohorts.filter(was, ~will_be)).count()
        found.turns_start_being_replayable = turns.filter(cohort__in=cohorts.filter(will_be, ~was)).count()
    now, then = (
        round(
            sum(
                rate for cohort, rate in rates.items() if _is_replayable(_as_sent(cohort, before, side), side)
            ),
            1,
        )
        for side in (before, after)
    )
    if now != then:
        found.replayable_a_day_before, found.replayable_a_day_after = now, then


def _is_replayable(cohort: Cohort, recording: Recording) -> bool:
    return not blockers_of(cohort, recording.required_pins)


def _as_sent(cohort: Cohort, current: Recording, recording: Recording) -> Cohort:
    """Predicts how these turns would be sent under `recording`.

    We assume that an agent which sends the most that its source allows will follow the new mode, and that one
    which chose to send less will carry on as it is.
    """
    limit = recording.mode_of(cohort.source_id)
    follows = cohort.content_mode == current.mode_of(cohort.source_id) or _is_over(cohort, recording)
    if not follows or cohort.content_mode == limit:
        return cohort
    sent = copy(cohort)
    sent.content_mode = limit
    return sent


def _policy(space: Space, before: Policy, after: Policy) -> Consequences:
    change = exposure_change(space, before, after)
    found = Consequences(
        newly_released=change.gained, no_longer_released=change.lost, unused_purposes=change.unused_purposes
    )
    if after.events_stay < before.events_stay:
        found.messages_deleted = messages_expired_by(space, policy=after).count()
    elif after.events_stay > before.events_stay:
        found.messages_kept_longer = recent_messages(space).exclude(is_held(space)).count()
    return found


def _features(space: Space, before: Features, after: Features) -> Consequences:
    found, switched = Consequences(), set(before.enabled) ^ set(after.enabled)
    if "notifications" in switched:
        found.feed_on = "notifications" in after.enabled
    if "turns" in switched and "turns" in after.enabled:
        found.starts_storing = _storage(space)
    elif "turns" in switched:
        sending = traffic.by_source(traffic.turns_a_day(space))
        found.stops_storing = [
            SourceTraffic(source.id, source.name, sending.get(source.id, 0))
            for source in space.sources.filter(revoked_at=None).order_by("name")
        ]
    return found


def _storage(space: Space) -> Storage:
    recording = space.recording
    refusals = Refusal.objects.filter(
        source__space=space, code="recording_off", day__range=traffic.last_days(traffic.WINDOW_DAYS)
    )
    turned_away = dict(refusals.values_list("source_id").annotate(total=Sum("count")))
    sources = [
        StoredSource(
            source.id,
            source.name,
            content_mode=recording.mode_of(source.id),
            otlp_mode=recording.otlp_mode_of(source.id),
            keeps_message_text=recording.mode_of(source.id) != "hash_only",
            requests_turned_away=turned_away.get(source.id, 0),
        )
        for source in space.sources.filter(revoked_at=None).order_by("name")
    ]
    return Storage(
        sources,
        recording.content_mode,
        SHORT_TIER.days,
        recording.kept_days,
        recording.days_for_complaints,
        recording.scenario_days,
        recording.sample_rate,
    )


def _endpoints(space: Space, before: list[WebhookEndpoint], after: list[WebhookEndpoint]) -> Consequences:
    since = start_of(traffic.last_days(traffic.WINDOW_DAYS)[0])
    events = dict(space.events.filter(created_at__gte=since).values_list("type").annotate(total=Count("*")))

    def delivered(endpoint: WebhookEndpoint | None) -> int:
        return sum(count for name, count in events.items() if endpoint and endpoint.takes(name))

    old, new = ({endpoint.endpoint_id: endpoint for endpoint in side} for side in (before, after))
    return Consequences(
        destinations=[
            Destination(name, endpoint.url, delivered(old.get(name)), delivered(new.get(name)))
            for name, endpoint in sorted((old | new).items())
            if old.get(name) != new.get(name)
        ]
    )


def _measurement(space: Space, before: Measurement, after: Measurement) -> Consequences:
    used = DailyTokens.objects.filter(cohort__space=space, day__range=traffic.last_days(PRICED_DAYS))
    by_model = defaultdict(list)
    for day, *usage in used.values_list("day", *TOKEN_KEY).annotate(
        *(Sum(column) for column in TOKEN_COLUMNS)
    ):
        by_model[usage[0]].append((day, Usage(usage[0], *map(int, usage[1:]))))
    found = Consequences()
    for model, days in sorted(by_model.items()):
        was, will_be = (_estimate(side, days) for side in (before, after))
        if was != will_be:
            calls = sum(usage.calls for _day, usage in days)
            found.repriced_models.append(RepricedModel(model, calls, was, will_be))
    return found


def _estimate(measurement: Measurement, days: list[tuple[date, Usage]]) -> float | None:
    amounts = [rates.usd(usage) for day, usage in days if (rates := rates_of(measurement.prices, usage, day))]
    return round(sum(amounts), 6) if amounts else None


def _alerts(space: Space, before: Alerts, after: Alerts) -> Consequences:
    def times(rule: AlertRule | None) -> int | None:
        return preview(space, rule).times if rule else None

    found = Consequences()
    old, new = ({name: rule for name, rule in side.rules.items() if rule.enabled} for side in (before, after))
    for rule_id, rule in sorted((old | new).items()):
        was, will_be = old.get(rule_id), new.get(rule_id)
        if (was and was.condition) != (will_be and will_be.condition):
            ended = space.alerts.filter(rule_id=rule_id, ended_at=None).count()
            found.changed_rules.append(ChangedRule(rule_id, name_of(rule), times(was), times(will_be), ended))
    return found


_BY_TYPE: dict[str, Callable[[Space, Any, Any], Consequences]] = {
    "features": _features,
    "recording": _recording,
    "policy": _policy,
    "webhook-endpoints": _endpoints,
    "measurement": _measurement,
    "alerts": _alerts,
}
