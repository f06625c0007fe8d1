"""Remembers the keys that this process verified lately, so that it can go on while the database is down."""

import threading
from collections import OrderedDict
from datetime import datetime, timedelta

from django.utils import timezone

from apps.audit.uses import is_use_noted
from apps.core.crypto.tokens import fingerprint
from apps.core.crypto.vault import vault_of
from apps.spaces.models import Key

# This is counted back from the start of the outage, so that keys stay usable during a long one.
RECENT = timedelta(minutes=15)
LONGEST_OUTAGE = timedelta(hours=24)
MOST_KEYS = 1000


class RecentKeys:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._keys: OrderedDict[str, tuple[Key, datetime]] = OrderedDict()
        self._down_since: datetime | None = None

    def remember(self, key: Key) -> None:
        """Remembers a key that was just read from the database with its source and space."""
        # This loads the space's data key into memory now. The spool needs it, and it cannot be read during an
        # outage.
        vault_of(key.source.space_id)
        with self._lock:
            self._down_since = None
            self._keys[key.fingerprint] = key, timezone.now()
            self._keys.move_to_end(key.fingerprint)
            if len(self._keys) > MOST_KEYS:
                self._keys.popitem(last=False)

    def forget(self, secret: str) -> None:
        with self._lock:
            self._keys.pop(fingerprint(secret), None)

    def in_use(self, secret: str) -> Key | None:
        """The key as it was last read, unless it has expired since or its use is due to be noted again."""
        key, _verified_at = self._keys.get(fingerprint(secret), (None, None))
        return key if key and key.status == "active" and is_use_noted(key, timezone.now()) else None

    def recall(self, secret: str) -> Key | None:
        now = timezone.now()
        with self._lock:
            self._down_since = down_since = self._down_since or now
            key, verified_at = self._keys.get(fingerprint(secret), (None, now))
        trusted = down_since - verified_at <= RECENT and now - down_since <= LONGEST_OUTAGE
        return key if key and trusted and key.status == "active" else None


recent_keys = RecentKeys()
