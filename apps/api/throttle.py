"""The rate limit. Each web process counts for itself, so that no request waits on a shared store."""

import threading
import time
from collections import Counter

from django.conf import settings

from apps.core.errors import RateLimited


class Throttle:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._second = 0
        self._requests: Counter[tuple[str, str]] = Counter()

    def admit(self, caller_id: str, action: str) -> None:
        """Counts a request, and refuses it if the caller is over the limit for this second.

        Each action is counted separately, so that many reads with a key cannot block its turns.
        """
        with self._lock:
            if (second := int(time.time())) != self._second:
                self._second = second
                self._requests.clear()
            self._requests[caller_id, action] += 1
            over = self._requests[caller_id, action] > settings.RATE_LIMIT
        if over:
            raise RateLimited(f"Over {settings.RATE_LIMIT} requests in one second.", retry_after=1)


throttle = Throttle()
