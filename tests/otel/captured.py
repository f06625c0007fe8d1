"""Replays what real producers exported. `tests.otel.producers.capture` makes the captures."""

import gzip
import json
import re
from pathlib import Path

from tests.otel.spans import START

CAPTURES = Path(__file__).parent / "captures"
NAMES = sorted(path.name.removesuffix(".jsonl.gz") for path in CAPTURES.iterdir())
# For each route: the members that hold a request's resources, a resource's scopes and a scope's items.
MEMBERS = {
    "/v1/traces": ("resourceSpans", "scopeSpans", "spans"),
    "/v1/logs": ("resourceLogs", "scopeLogs", "logRecords"),
}
_TIME = re.compile(r'(?<=UnixNano": ")[0-9]{19}')


def exports_of(name):
    """The requests as they were sent, but dated a few minutes ago."""
    text = gzip.decompress((CAPTURES / f"{name}.jsonl.gz").read_bytes()).decode()
    shift = START - min(map(int, _TIME.findall(text)))
    return [json.loads(line) for line in _TIME.sub(lambda time: str(int(time[0]) + shift), text).splitlines()]


def items_of(exports):
    """Each span or log record as (route, resource, scope, item), in the order in which they ended."""
    items = [
        (route, group["resource"], scope.get("scope"), item)
        for export in exports
        for route, (groups, scopes, members) in MEMBERS.items()
        for group in export.get(groups, [])
        for scope in group[scopes]
        for item in scope[members]
    ]
    return sorted(items, key=lambda one: int(one[3].get("endTimeUnixNano") or one[3]["observedTimeUnixNano"]))


def requests_of(items):
    """One request for the spans and one for the log records, each with its route."""
    for route, (groups, scopes, members) in MEMBERS.items():
        if found := [
            {"resource": resource, scopes: [{"scope": scope, members: [item]}]}
            for sent_to, resource, scope, item in items
            if sent_to == route
        ]:
            yield route, {groups: found}


def send(api, items):
    for route, body in requests_of(items):
        response = api.client.generic("POST", route, json.dumps(body), "application/json")
        assert (response.status_code, response.json()) == (200, {})
