"""The `pii` extra, which brings the libraries that the second pass needs."""

import shlex
import sys
from importlib.metadata import PackageNotFoundError, distribution
from importlib.util import find_spec
from pathlib import Path

import msgspec


def is_installed() -> bool:
    return all(find_spec(name) for name in ("torch", "transformers"))


def install_command() -> str:
    """The project is not on PyPI, so this names its folder, or else wherever pip got it from."""
    folder = Path(__file__).resolve().parents[2]
    wanted = f"{folder}[pii]"
    if not (folder / "pyproject.toml").exists():
        wanted = f"niadra-console[pii] @ {_origin()}"
    return shlex.join([sys.executable, "-m", "pip", "install", wanted])


def _origin() -> str:
    try:
        recorded = distribution("niadra-console").read_text("direct_url.json")
    except PackageNotFoundError:
        recorded = None
    if not recorded:
        return "URL-OF-THE-PROJECT"
    origin = msgspec.json.decode(recorded)
    vcs = origin.get("vcs_info")
    return f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
