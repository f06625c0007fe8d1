from datetime import datetime
from typing import TYPE_CHECKING

from django.core.management import CommandError

if TYPE_CHECKING:
    import time_machine


def to(moment: datetime) -> "time_machine.travel":
    """Returns a context manager that sets this process's clock to `moment`."""
    try:
        import time_machine  # Imported here because production does not install it.
    except ModuleNotFoundError:
        raise CommandError(
            "The demo needs one more package. Run `pip install time-machine` in the environment "
            "that holds niadra-console, or start it with `./run demo` in a checkout."
        ) from None
    return time_machine.travel(moment)
