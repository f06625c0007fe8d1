"""The job that starts and ends alerts.

An alert, its event and its e-mails commit together with the mark of how far its rule has been checked. Only the
worker that moves the mark writes them, so each start and each end is told once, whatever fails in between.
"""

import logging
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from apps.alerts import telling
from apps.alerts.episodes import CHECKED_AGAIN, Episode, episodes_of, latest_check
from apps.alerts.models import Alert, RefusalSlot, Watch
from apps.alerts.readings import NEW_FOR, Subject
from apps.alerts.refusals import note_refusals
from apps.alerts.selectors import rules_of
from apps.core.days import day_of
from apps.core.db.locks import lock
from apps.measurement.settling import RECENT_DAYS
from apps.spaces.documents import AlertRule, as_json
from apps.spaces.models import Space

logger = logging.getLogger(__name__)

# After an outage, the windows of this long are caught up with.
LONGEST_CATCH_UP = timedelta(days=1)
LIFETIME = timedelta(days=90)
# What an alert takes from its episode when it starts.
_AT_THE_START = ("started_at", "value", "count", "peak", "late_minutes")


def check_all() -> None:
    note_refusals()
    for space in Space.objects.select_related("project"):
        if _conditions_watched(space) != _conditions_in_force(space):
            _follow_document(space)
        for watch in space.watches.exclude(checked_through__gte=latest_check()):
            try:
                _check(space, watch)
            except Exception:
                # It is tried again by the next run, and must not keep the other rules from being checked.
                logger.exception("An alert rule could not be checked.")


def prune() -> None:
    now = timezone.now()
    Alert.objects.filter(ended_at__lt=now - LIFETIME).delete()
    RefusalSlot.objects.filter(day__lt=day_of(now) - timedelta(days=RECENT_DAYS)).delete()


def _conditions_in_force(space: Space) -> dict[str, object]:
    return {rule_id: rule.condition for rule_id, rule in rules_of(space).items() if rule.enabled}


def _conditions_watched(space: Space) -> dict[str, object]:
    return dict(space.watches.values_list("rule_id", "condition"))


@transaction.atomic
def _follow_document(stale: Space) -> None:
    lock(f"alerts:{stale.id}")
    space = Space.objects.get(id=stale.id)
    wanted, ended = _conditions_in_force(space), []
    for watch in space.watches.all():
        if wanted.get(watch.rule_id) == watch.condition:
            del wanted[watch.rule_id]
            continue
        for alert in watch.alerts.filter(ended_at=None):
            alert.ended_at, alert.outcome = timezone.now(), Alert.Outcome.RULE_CHANGED.value
            alert.save()
            ended.append(alert)
        watch.delete()
    for rule_id, condition in wanted.items():
        space.watches.create(rule_id=rule_id, condition=condition, since=latest_check())
    for alert in ended:
        telling.tell(space, alert, is_end=True)


def _check(space: Space, watch: Watch) -> None:
    rule, last = rules_of(space).get(watch.rule_id), latest_check()
    if not rule or rule.condition != watch.condition:
        return  # The document changed after this run read it.
    first = max(watch.since, (watch.checked_through or watch.since) - CHECKED_AGAIN, last - LONGEST_CATCH_UP)
    # Reading may take a while, so it is done before the transaction.
    latest = _latest_alerts(watch, first)
    known = {subject: _as_episode(subject, alert) for subject, alert in latest.items()}
    episodes = episodes_of(space, rule, first, last, known, watch.checked_through).episodes
    with transaction.atomic():
        lock(f"alerts:{space.id}")
        unmoved = Watch.objects.filter(id=watch.id, checked_through=watch.checked_through)
        if unmoved.update(checked_through=last):
            for episode in episodes:
                is_known = episode is known.get(episode.subject)
                _record(
                    space,
                    latest[episode.subject] if is_known else _start(space, watch, rule, episode),
                    episode,
                )


def _latest_alerts(watch: Watch, first: datetime) -> dict[Subject, Alert]:
    recent = watch.alerts.exclude(ended_at__lt=first - NEW_FOR).order_by("started_at")
    return {Subject(alert.source_id, alert.problem_id): alert for alert in recent}


def _as_episode(subject: Subject, alert: Alert) -> Episode:
    return Episode(subject, ended_at=alert.ended_at, **{name: getattr(alert, name) for name in _AT_THE_START})


def _start(space: Space, watch: Watch, rule: AlertRule, episode: Episode) -> Alert:
    alert = space.alerts.create(
        watch=watch,
        rule_id=watch.rule_id,
        stored_rule=as_json(rule),
        **episode.subject._asdict(),
        **{name: getattr(episode, name) for name in _AT_THE_START},
    )
    telling.tell(space, alert, is_end=False)
    return alert


def _record(space: Space, alert: Alert, episode: Episode) -> None:
    alert.peak, alert.ended_at, alert.outcome = episode.peak, episode.ended_at, episode.outcome
    alert.save(update_fields=["peak", "ended_at", "outcome"])
    if episode.ended_at:
        telling.tell(space, alert, is_end=True)
