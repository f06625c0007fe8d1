"""Reads the installation's settings from the environment."""

import os
import re
import secrets
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured
from platformdirs import user_data_path

from apps.core.files import durable_file
from apps.evidence.stamps import read_certificates

MIN_MASTER_KEY_LENGTH = 32

# Intake needs INSERT ... RETURNING.
OLDEST_SQLITE = (3, 35)
# The page size only takes effect before WAL is switched on.
SQLITE_PRAGMAS = (
    "PRAGMA page_size=16384; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON"
)
# A host that goes silent must count as down, so that intake spools instead of waiting for it.
POSTGRESQL_TIMEOUTS = {
    "connect_timeout": 3,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}


def data_dir() -> Path:
    path = Path(os.environ.get("NIADRA_DATA_DIR") or user_data_path("niadra-console")).expanduser().resolve()
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(f"NIADRA_DATA_DIR: cannot use {path}: {error.strerror}.") from None
    return path


def master_key(folder: Path) -> str:
    key = (os.environ.get("NIADRA_MASTER_KEY") or _kept_master_key(folder / "master.key")).strip()
    if len(key) < MIN_MASTER_KEY_LENGTH:
        raise ImproperlyConfigured(
            f"The master key needs at least {MIN_MASTER_KEY_LENGTH} random characters. "
            "Make one with: openssl rand -base64 32"
        )
    return key


def new_master_key() -> str:
    return secrets.token_urlsafe(32)


def write_master_key(path: Path, key: str) -> None:
    with durable_file(path) as file:
        file.write(f"{key}\n".encode())


def _kept_master_key(path: Path) -> str:
    try:
        if not path.exists():
            # Several processes may start at once. The first writes the key, and the others read it.
            with suppress(FileExistsError):
                write_master_key(path, new_master_key())
        return path.read_text()
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot use the master key in {path}: {error.strerror}.") from None


def public_url() -> str:
    """Returns NIADRA_PUBLIC_URL with its scheme and host in lower case, and no slash at the end."""
    url = os.environ.get("NIADRA_PUBLIC_URL", "").strip().rstrip("/")
    if not url:
        return ""
    parts = re.fullmatch(r"(?P<origin>\w+://[^/]+)(?P<prefix>(/[\w~-][\w.~-]*)*)", url, re.ASCII)
    if not parts or not _is_origin(parts["origin"].lower()):
        raise ImproperlyConfigured(
            "NIADRA_PUBLIC_URL is a scheme, a host and an optional path of letters, digits and - _ . ~, "
            "such as https://console.example.com or https://example.com/niadra."
        )
    if parts["prefix"].split("/")[1:2] == ["v1"]:
        raise ImproperlyConfigured("NIADRA_PUBLIC_URL is the console's own address. Leave /v1 out of it.")
    return parts["origin"].lower() + parts["prefix"]


def _is_origin(url: str) -> bool:
    try:
        parts = urlsplit(url)
        usable = bool(parts.hostname) and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        return False
    return usable and url in (f"http://{parts.netloc}", f"https://{parts.netloc}")


def positive_integer(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip() or str(default)
    if not text.isdecimal() or not int(text):
        raise ImproperlyConfigured(f"{name} is a whole number above 0.")
    return int(text)


def networks(name: str) -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(text, strict=False) for text in os.environ.get(name, "").replace(",", " ").split()]
    except ValueError as error:
        raise ImproperlyConfigured(
            f"{name} lists addresses or networks, such as 10.1.0.0/16: {error}."
        ) from None


def time_stamping() -> tuple[str, list[Any]]:
    """Returns the authority's address, and the root certificates that its stamps must lead to."""
    url, path = (os.environ.get(name, "").strip() for name in ("NIADRA_TSA_URL", "NIADRA_TSA_CERTIFICATES"))
    if url and not re.fullmatch(r"https?://[^\s/]\S*", url, re.IGNORECASE):
        raise ImproperlyConfigured("NIADRA_TSA_URL is an address that starts with http:// or https://.")
    if url and not path:
        raise ImproperlyConfigured(
            "NIADRA_TSA_URL needs NIADRA_TSA_CERTIFICATES, a file with the authority's root certificate."
        )
    try:
        return url, read_certificates(Path(path).expanduser()) if path else []
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it holds no certificate in PEM or DER"
        raise ImproperlyConfigured(f"NIADRA_TSA_CERTIFICATES: cannot use {path}: {cause}.") from None


def database(folder: Path) -> dict[str, Any]:
    url = os.environ.get("DATABASE_URL")
    if not url:
        _refuse_old_sqlite()
        return {
            "ENGINE": "apps.core.db.sqlite",
            "NAME": folder / "console.sqlite3",
            "CONN_MAX_AGE": None,
            "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 30, "init_command": SQLITE_PRAGMAS},
        }
    if not url.lower().startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured("DATABASE_URL starts with postgresql://. Unset it to use SQLite.")
    try:
        config: dict[str, Any] = dict(dj_database_url.parse(url, conn_max_age=None, conn_health_checks=True))
    except dj_database_url.ParseError:
        raise ImproperlyConfigured(
            "DATABASE_URL is not a valid URL. Percent-encode any of : / ? # [ ] @ in its password."
        ) from None
    return config | {
        "ENGINE": "apps.core.db.postgresql",
        "OPTIONS": POSTGRESQL_TIMEOUTS | config.get("OPTIONS", {}),
    }


def _refuse_old_sqlite() -> None:
    import sqlite3  # A Python that was built without it can still use PostgreSQL.

    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise ImproperlyConfigured(
            f"This Python uses SQLite {sqlite3.sqlite_version}, and the console needs "
            f"{'.'.join(map(str, OLDEST_SQLITE))} or later. Upgrade the system's SQLite library, "
            "use a Python that comes with a newer one, or set DATABASE_URL to use PostgreSQL."
        )


def broker_url() -> str:
    url = os.environ.get("REDIS_URL", "").strip()
    if url and not url.startswith(("redis://", "rediss://", "redis+socket://")):
        raise ImproperlyConfigured(
            "REDIS_URL starts with redis:// or rediss://. Unset it to run without Redis."
        )
    if url.startswith("rediss://"):
        # Celery accepts any certificate unless the URL says otherwise.
        address, _, query = url.partition("?")
        return f"{address}?{urlencode({'ssl_cert_reqs': 'required'} | dict(parse_qsl(query)))}"
    return url or "memory://localhost"
