import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from apps.evidence import offline


class Command(BaseCommand):
    help = offline.DESCRIPTION
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        offline.add_arguments(parser)

    def handle(self, *, file: Path, public_key: str, **options: Any) -> None:
        if status := offline.report(file, public_key, options["tsa_certificates"], options["require_stamps"]):
            sys.exit(status)
