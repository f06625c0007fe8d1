import atexit
import gc
import os
import sys
import traceback
from pathlib import Path

from platformdirs import user_data_path


def main() -> None:
    os.umask(0o077)  # Only this user may read the database and the other files that we write.
    # Starting, migrating and taking a batch each make a great many objects and little garbage, so collecting
    # it as often as Python does by default only wastes time.
    gc.set_threshold(50_000)
    # Python would also go through every object as it exits, which takes a fifth of a short command's time.
    atexit.register(gc.freeze)
    command = sys.argv[1] if len(sys.argv) > 1 else ""
    if command == "verify-case":
        # This runs without Django, because whoever checks a case file has no database or master key.
        from apps.evidence import offline

        sys.exit(offline.main(sys.argv[2:]))
    if command == "demo":
        _use_the_demo_environment()

    from django.core.exceptions import ImproperlyConfigured

    from niadra_console.commands import ConsoleUtility

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "niadra_console.settings")
    # For `verify`, status 1 means that the evidence is broken, so no other failure may use it.
    crashed = 2 if command == "verify" else 1
    try:
        ConsoleUtility(sys.argv).execute()
    except ImproperlyConfigured as error:
        print(error, file=sys.stderr)
        sys.exit(crashed)
    except Exception:
        traceback.print_exc()
        sys.exit(crashed)


def _use_the_demo_environment() -> None:
    """The demo has a folder of its own, and inherits no database, broker, key, mail server or provider."""
    real = Path(os.environ.get("NIADRA_DATA_DIR") or user_data_path("niadra-console")).expanduser().resolve()
    folder = os.environ.get("NIADRA_DEMO_DIR") or f"{real}-demo"
    for name in list(os.environ):
        if name.startswith("NIADRA_") or name in ("DATABASE_URL", "REDIS_URL"):
            del os.environ[name]
    os.environ.update({"NIADRA_DATA_DIR": folder, "DJANGO_SETTINGS_MODULE": "apps.demo.settings"})
