from typing import Annotated

from django.urls import path
from msgspec import Meta

from apps.access.rules import Action
from apps.api.responses import Listing
from apps.api.routing import ApiView, Caller, route
from apps.core.wire import Wire, matching
from apps.webhooks.feed import Notification, events_after, notification_of


class FeedQuery(Wire):
    cursor: Annotated[str, matching(r"[0-9]{0,18}")] = ""
    limit: Annotated[int, Meta(ge=1, le=500)] = 100


class Notifications(ApiView):
    @route(Action.READ_FEED, feature="notifications")
    def get(self, caller: Caller, query: FeedQuery) -> Listing[Notification]:
        """The last 7 days of events, oldest first. With nothing new, the cursor comes back unchanged."""
        after = int(query.cursor or 0)
        events = events_after(caller.space, after, query.limit)
        items = [notification_of(caller.space, event) for event in events]
        return Listing(items, str(events[-1].sequence if events else after))


urlpatterns = [path("v1/notifications", Notifications.as_view())]
