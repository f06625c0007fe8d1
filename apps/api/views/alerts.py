from uuid import UUID

from django.urls import path

from apps.access.rules import Action
from apps.alerts.preview import Preview, preview
from apps.alerts.selectors import AlertView, Status, alert_in, list_alerts, view_of
from apps.api.responses import Listing
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.spaces.documents import AlertRule


class AlertQuery(PageQuery):
    status: Status | None = None


class Alerts(ApiView):
    @route(Action.READ_ALERTS)
    def get(self, caller: Caller, query: AlertQuery) -> Listing[AlertView]:
        """The alerts that are firing, and those that ended in the last 90 days, newest first."""
        page = list_alerts(caller.space, query.status, query.cursor, query.limit)
        return Listing([view_of(alert) for alert in page.items], page.next_cursor)


class OneAlert(ApiView):
    @route(Action.READ_ALERTS)
    def get(self, caller: Caller, alert_id: UUID) -> AlertView:
        """One alert."""
        return view_of(alert_in(caller.space, alert_id))


class RulePreview(ApiView):
    @route(Action.READ_ALERTS)
    def post(self, caller: Caller, body: AlertRule) -> Preview:
        """When this rule would have fired in the last 7 days. Nothing is saved or sent."""
        body.check()
        return preview(caller.space, body)


urlpatterns = [
    path("v1/alerts", Alerts.as_view()),
    path("v1/alerts/preview", RulePreview.as_view()),
    path("v1/alerts/<uuid:alert_id>", OneAlert.as_view()),
]
