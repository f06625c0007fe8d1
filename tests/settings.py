import atexit
import gc
import os
import shutil
import sys
import tempfile

# Containers often turn the bytecode cache off, and every process that a test starts would compile the project.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False

# As the product's command line does.
gc.set_threshold(50_000)

# Tests must never meet a real installation's data or key.
for name in [name for name in os.environ if name.startswith("NIADRA_")]:
    del os.environ[name]
os.environ["NIADRA_DATA_DIR"] = tempfile.mkdtemp(prefix="niadra-test-")
atexit.register(shutil.rmtree, os.environ["NIADRA_DATA_DIR"], ignore_errors=True)

from niadra_console.settings import *  # noqa: E402, F403
from niadra_console.settings import DATA_DIR, DATABASES  # noqa: E402

ON_POSTGRESQL = "postgresql" in DATABASES["default"]["ENGINE"]
# SQLite's test database is a file, so that a live server's threads share it as they do in production.
DATABASES["default"]["TEST"] = {
    "NAME": f"test_niadra_{os.getpid()}" if ON_POSTGRESQL else str(DATA_DIR / "test.db")
}
DATABASES["default"]["CONN_MAX_AGE"] = 0

if not ON_POSTGRESQL:
    # No test cuts the power. Installations that run as real processes keep the product's own setting.
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"

RATE_LIMIT = 100_000
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Finding every static file again for each test client is slow.
WHITENOISE_AUTOREFRESH = True
