from functools import cache
from importlib import import_module
from pkgutil import walk_packages
from types import ModuleType


@cache
def modules_of(package: ModuleType, ending: str = "") -> list[ModuleType]:
    """Imports the modules anywhere under `package` whose names have that ending."""
    found = walk_packages(package.__path__, f"{package.__name__}.")
    return [import_module(module.name) for module in found if module.name.endswith(ending)]
