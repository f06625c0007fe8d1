from django.apps import AppConfig
from django.db.models.signals import post_migrate

from apps.core.planner import fix_statistics


class CoreConfig(AppConfig):
    name = "apps.core"

    def ready(self) -> None:
        post_migrate.connect(fix_statistics, sender=self)
