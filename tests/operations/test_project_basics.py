import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from niadra_console.commands import ConsoleUtility

ROOT = Path(__file__).parents[2]


def requirements_in(name):
    lines = (line.partition("#")[0].strip() for line in (ROOT / name).read_text().splitlines())
    return [Requirement(line) for line in lines if line]


def applies(requirement, extras=()):
    return not requirement.marker or any(requirement.marker.evaluate({"extra": e}) for e in ("", *extras))


def test_the_lock_holds_exactly_what_the_requirements_need():
    locked = {
        canonicalize_name(pin.name): pin for pin in requirements_in("requirements.lock") if applies(pin)
    }
    waiting, needed = requirements_in("requirements.txt"), set()
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        assert name in locked, f"refresh requirements.lock: it lacks {name}"
        [pin] = locked[name].specifier
        assert pin.operator == "==" and pin.version in requirement.specifier, requirement
        needed.add(name)
        waiting += [
            r for r in map(Requirement, metadata.requires(name) or []) if applies(r, requirement.extras)
        ]
    assert needed == set(locked)
    assert "time-machine" not in needed


def test_every_requirement_has_its_reason():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    assert [line for line in lines if line and "# " not in line] == []


def test_the_demo_extra_and_group_agree():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert project["project"]["optional-dependencies"]["demo"] == project["dependency-groups"]["demo"]


def test_help_lists_the_products_commands_only():
    text = ConsoleUtility(["niadra-console"]).main_help_text()
    listed = dict(line.split(maxsplit=1) for line in text.splitlines() if line.startswith("  "))
    assert {"serve", "demo", "backup", "verify-case", "migrate"} <= set(listed)
    assert not {"flush", "startapp", "runserver", "createsuperuser"} & set(listed)


def test_the_demo_says_how_to_get_its_missing_package_and_deletes_nothing(settings, monkeypatch, tmp_path):
    settings.ROOT_URLCONF, settings.DATA_DIR = "apps.demo.urls", tmp_path
    (tmp_path / "kept").touch()
    monkeypatch.setitem(sys.modules, "time_machine", None)
    with pytest.raises(CommandError, match="pip install time-machine"):
        call_command("demo", "--fresh")
    assert [path.name for path in tmp_path.iterdir()] == ["kept"]
