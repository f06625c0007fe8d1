import getpass
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Actor:
    """Who did something, as a receipt names them."""

    kind: Literal["person", "key", "operator", "system"]
    id: str
    label: str
    # For a key, the audience of its source.
    audience: str | None = None


def system(job: str) -> Actor:
    return Actor("system", job, job)


def operator() -> Actor:
    """Whoever runs a command on the server."""
    try:
        account = getpass.getuser()
    except (KeyError, OSError):
        account = "unknown"
    return Actor("operator", account, f"operator ({account})")
