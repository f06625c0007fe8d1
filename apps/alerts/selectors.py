from datetime import datetime
from typing import Literal
from uuid import UUID

from django.db.models import QuerySet
from django.utils.translation import gettext as _
from msgspec import Struct

from apps.alerts.models import Alert
from apps.core.db.paging import Page, paginate
from apps.core.errors import NotFound
from apps.spaces.documents import AlertKind, AlertRule
from apps.spaces.models import Space

DOCUMENT = "alerts"
Status = Literal["firing", "ended"]


class AlertView(Struct):
    alert_id: UUID
    status: Status
    rule_id: str
    kind: AlertKind
    threshold: float | None
    window_minutes: int
    source_id: UUID | None
    problem_id: UUID | None
    started_at: datetime
    ended_at: datetime | None
    outcome: str | None
    value: float
    count: int
    peak: float


def view_of(alert: Alert) -> AlertView:
    return AlertView(
        alert_id=alert.id,
        status="ended" if alert.ended_at else "firing",
        rule_id=alert.rule_id,
        kind=alert.rule.kind,
        threshold=alert.rule.threshold,
        window_minutes=alert.rule.window_minutes,
        source_id=alert.source_id,
        problem_id=alert.problem_id,
        started_at=alert.started_at,
        ended_at=alert.ended_at,
        outcome=alert.outcome or None,
        value=alert.value,
        count=alert.count,
        peak=alert.peak,
    )


def rules_of(space: Space) -> dict[str, AlertRule]:
    return space.document(DOCUMENT).rules


def firing(space: Space) -> QuerySet[Alert]:
    return space.alerts.filter(ended_at=None)


def list_alerts(space: Space, status: Status | None, cursor: str | None, limit: int = 50) -> Page[Alert]:
    alerts = space.alerts.filter(ended_at__isnull=status == "firing") if status else space.alerts.all()
    return paginate(alerts.prefetch_related("source"), ("-started_at", "-id"), cursor, limit)


def alert_in(space: Space, alert_id: UUID) -> Alert:
    if alert := space.alerts.filter(id=alert_id).first():
        return alert
    raise NotFound(_("There is no such alert. One that has ended is kept for 90 days."))
