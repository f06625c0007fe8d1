"""Links from the overview to the turns that it counts."""

from collections.abc import Mapping
from datetime import datetime
from functools import cache
from urllib.parse import urlencode

from django.urls import reverse

from apps.spaces.models import Space


class TurnLinks:
    def __init__(self, space: Space, narrowed: Mapping[str, str]) -> None:
        self._path = reverse("turns", args=[space.slug])
        self._narrowed = {name: value for name, value in narrowed.items() if value}
        # Every chart links to the same steps, so each is encoded once.
        self._url = cache(self._encode)

    def between(self, since: datetime, until: datetime, **more: str) -> str:
        return self._url(since, until) + "".join(f"&{name}={word}" for name, word in more.items())

    def _encode(self, since: datetime, until: datetime) -> str:
        times = {"since": since.isoformat(), "until": until.isoformat()}
        return f"{self._path}?{urlencode(self._narrowed | times)}"
