from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "apps.approvals"

    def ready(self) -> None:
        from apps.access.services.requests import request_changed
        from apps.approvals.notices import follow_request

        request_changed.connect(follow_request)
