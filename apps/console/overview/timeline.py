"""The period that the overview shows, and the steps of its charts."""

from datetime import datetime, timedelta, tzinfo

from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from apps.console.templatetags.console import spell_day
from apps.measurement.periods import Period, floor_to, midnight_in

PERIODS = {
    "1h": _("Last hour"),
    "24h": _("Last 24 hours"),
    "7d": _("Last 7 days"),
    "30d": _("Last 30 days"),
    "90d": _("Last 90 days"),
}
DEFAULT_PERIOD = "30d"
_STEP_MINUTES = {"1h": 5, "24h": 30}


class Timeline:
    """Its last step is the one that is under way."""

    def __init__(self, period: str, zone: tzinfo) -> None:
        now, count, self._zone = timezone.now(), int(period[:-1]), zone
        minutes = _STEP_MINUTES.get(period)
        if minutes:
            # One more step than fits, so that the whole of the last hour or day is covered.
            step, self.length = timedelta(minutes=minutes), count * 60 // minutes + 1
            edges = [floor_to(now, step) + step * (1 - back) for back in range(2 * self.length + 1)][::-1]
        else:
            tomorrow, self.length = now.astimezone(zone).date() + timedelta(days=1), count
            edges = [midnight_in(zone, tomorrow - timedelta(days=back)) for back in range(2 * count + 1)][
                ::-1
            ]
        self._is_recent, self._shows_days = bool(minutes), period != "1h"
        self.edges = edges[self.length :]
        self.whole = Period.along(self.edges, is_recent=self._is_recent)
        self.with_the_period_before = Period.along(edges, is_recent=self._is_recent, grain=minutes or 1)
        self.labels = [self._label(edge) for edge in self.edges[:-1]]
        self.step_name = _("From") if minutes else _("Day")

    @property
    def span(self) -> str:
        if self._is_recent:
            return _("Since %(start)s") % {"start": self.labels[0]}
        days = {"since": self.labels[0], "until": self._day(self.edges[-2], "j M Y")}
        return _("%(since)s to %(until)s") % days

    def _label(self, edge: datetime) -> str:
        day = [self._day(edge, "j M")] if self._shows_days else []
        return ", ".join(day + ([f"{edge.astimezone(self._zone):%H:%M}"] if self._is_recent else []))

    def _day(self, edge: datetime, form: str) -> str:
        return spell_day(edge.astimezone(self._zone).date(), form)
