from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class SpacesConfig(AppConfig):
    name = "apps.spaces"

    def ready(self) -> None:
        post_migrate.connect(_found_organisation, sender=self)


def _found_organisation(**_: Any) -> None:
    from apps.spaces.services.projects import found_organisation

    found_organisation()
