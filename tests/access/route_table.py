"""Reads `routes/*.txt`, in which every route of the URL table must have an entry.

An entry's first line is a method, a route, and who may call it in a sandbox besides an admin: roles, and key
scopes as `key:scope`. `keys-only` leaves the admin out too. `organisation` asks for the role on the whole
organisation. `open` routes take no credential, or check their own.

Each route is also called for real, with the objects that `furnishing.py` names: `<uuid:hold_id>` becomes its
`hold_id`. Where that call needs more, indented lines follow:

    send {"turn_id": "$turn_id"}    The body or the form, as JSON. A `reason` is added where one is taken, and a
                                    form starts with the values that the page shows.
    query source=$source_id         The query string.
    with diff_id=stale_diff_id      Fills a part of the path with an object of another name.
    no-receipt Why not.             The route is not a GET, or it writes, and yet it leaves no receipt.
    not-called Why not.             Say where its receipts, and its keeping to one space, are tested instead.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

DETAILS = ("send", "query", "with", "no-receipt", "not-called")


@dataclass
class Entry:
    method: str
    route: str
    passing: set[str]
    details: dict[str, str] = field(default_factory=dict)

    def __str__(self):
        return f"{self.method} {self.route}"

    @property
    def is_api(self):
        return self.route.startswith(("/v1/", "/mcp"))

    def template(self, detail):
        """`path`, `query` or `send`, with `$name` wherever an object goes."""
        if detail != "path":
            return self.details.get(detail, "")
        renamed = dict(pair.split("=") for pair in self.details.get("with", "").split())
        return re.sub(r"<\w+:(\w+)>", lambda part: f"${{{renamed.get(part[1], part[1])}}}", self.route)


def _read(table):
    entries = []
    for line in filter(str.strip, table.read_text().splitlines()):
        if line.startswith(" "):
            detail, _, text = line.strip().partition(" ")
            assert detail in DETAILS and text, f"{table.name}: expected one of {DETAILS} and its text: {line}"
            entries[-1].details[detail] = text
        else:
            method, route, *passing = line.split()
            entries.append(Entry(method, route, set(passing)))
    return entries


ENTRIES = [
    entry for table in sorted(Path(__file__).with_name("routes").glob("*.txt")) for entry in _read(table)
]
