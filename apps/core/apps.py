from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate

from apps.core.db.planner import set_sqlite_statistics, turn_jit_off


class CoreConfig(AppConfig):
    name = "apps.core"

    def ready(self) -> None:
        post_migrate.connect(set_sqlite_statistics, sender=self)
        connection_created.connect(turn_jit_off)
