"""How long a query may take. Each thread has its own limit, and commands have none."""

import threading

_thread = threading.local()


def set_query_deadline(seconds: float | None) -> None:
    _thread.seconds = seconds


def query_deadline() -> float | None:
    return getattr(_thread, "seconds", None)
