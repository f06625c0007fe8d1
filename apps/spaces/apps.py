from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class SpacesConfig(AppConfig):
    name = "apps.spaces"

    def ready(self) -> None:
        post_migrate.connect(_create_organisation, sender=self)


def _create_organisation(**_: Any) -> None:
    from apps.spaces.services.projects import create_organisation

    create_organisation()
