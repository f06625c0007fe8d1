from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils.translation import gettext_lazy as _

from apps.spaces.documents import WebhookEndpoint
from apps.spaces.models import Space
from apps.webhooks.models import EndpointState
from apps.webhooks.selectors import endpoints_of


@dataclass(frozen=True)
class Health:
    endpoint: WebhookEndpoint
    state: EndpointState | None

    @property
    def is_ready(self) -> bool:
        return self.endpoint.enabled and self.state is not None

    @property
    def failing_since(self) -> datetime | None:
        return self.state.failing_at(self.endpoint.url) if self.state else None

    @property
    def is_paused(self) -> bool:
        return self.state is not None and self.state.is_paused(self.endpoint.url)

    @property
    def badge(self) -> tuple[str, Any]:
        """Returns the badge's CSS class and its text."""
        if not self.endpoint.enabled:
            return "", _("Off")
        if not self.state:
            return "warning", _("Needs a secret")
        if self.failing_since:
            return ("danger", _("Paused")) if self.is_paused else ("warning", _("Failing"))
        return ("success", _("Healthy")) if self.state.last_success_at else ("", _("Nothing sent yet"))


def health_of(space: Space) -> dict[str, Health]:
    states = {state.endpoint_id: state for state in space.endpoint_states.defer("secret", "previous_secret")}
    return {name: Health(endpoint, states.get(name)) for name, endpoint in endpoints_of(space).items()}
