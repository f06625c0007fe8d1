"""Calls every route with real objects, to hold it to two rules.

A route that writes leaves a receipt. No route shows or changes what belongs to another space, even when it is
given the id of something there. `route_table.py` says how to describe a route's call, or to exempt it.
"""

import copy
import io
import json
import re
import zipfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from string import Template
from uuid import uuid4

import time_machine
from django.db import connection, transaction
from django.forms import BaseForm, BaseFormSet
from django.urls import resolve
from django.utils.html import strip_tags

from apps.audit.models import Receipt
from apps.evidence.sealing import seal_all
from apps.replay.builds import follow_builds
from tests.access.furnishing import furnish
from tests.access.route_table import ENTRIES
from tests.support.world import World

THEIR_WORD = "bluebird"
REASON = {"reason": "A good reason"}
PARTS = ("path", "query", "send")
WRITE = re.compile(r'(?:INSERT (?:OR \w+ )?INTO|UPDATE|DELETE FROM) "?(\w+)', re.IGNORECASE)
# Any request may touch these, and they hold nothing that a reviewer would ask about.
BOOKKEEPING = {"django_session", "core_cache", "core_stash"}


@dataclass
class Outcome:
    status: int
    text: str
    form_errors: list
    receipts: int
    written: set
    their_rows_changed: bool


class Walk:
    """Calls routes as someone of our project, while another project holds the same kinds of things."""

    def __init__(self, world, clock):
        self.tables = set(connection.introspection.table_names()) - BOOKKEEPING
        before = rows_of(self.tables)
        self.theirs = furnish(World(THEIR_WORD.title(), beside=world), THEIR_WORD)
        added = rows_of(self.tables) - before
        self.ours = furnish(world, "sparrow")
        clock.shift(timedelta(days=1))
        seal_all()
        follow_builds()
        # Rows that the two projects share have changed since, and so they drop out here.
        self.their_rows = added & rows_of({table for table, _row in added})

        self.key = world.key("track", "context", "identify", "act", "replay")
        self.key.get("/v1/sdk/profile")  # A key's first use is noted on its row.
        self.admin = world.api(), world.pages()
        self.owner = world.api(world.owner), world.pages(world.owner)
        self.production_api = world.api(world.owner, world.production)
        for api in (self.admin[0], self.owner[0], self.production_api):
            api.get("/v1/roles")  # So is a token's.
        self.rows_at_first = rows_of(self.tables)

    def problems_of(self, entry):
        names = {name for part in PARTS for name in Template(entry.template(part)).get_identifiers()}
        if unknown := names - set(self.ours):
            yield f"furnishing.py makes no {sorted(unknown)}"
            return
        own = self.call(entry, self.ours)
        if own.status >= 400 or own.form_errors:
            yield f"needs a call that works, and got {own.status} {own.form_errors or gist(own.text)}"
            return
        yield from self._receipt_problems(entry, own)
        if "organisation" in entry.passing:
            return  # Such a route serves every space, and the table's roles keep a space's admin out.
        yield from self._leaks(own, self.ours)
        for name in sorted(names - {"space", "production"}):
            if self.theirs[name] != self.ours[name] and not name.startswith("unsent_"):
                yield from (f"with their {name}, {problem}" for problem in self._try_theirs(entry, name))

    def _receipt_problems(self, entry, outcome):
        writes = entry.method != "GET" or outcome.written
        if "no-receipt" in entry.details:
            if outcome.receipts or not writes:
                yield "does not need its `no-receipt` line"
        elif writes and not outcome.receipts:
            yield f"left no receipt and has no `no-receipt` line. It wrote to {sorted(outcome.written)}"

    def _try_theirs(self, entry, name):
        objects = self.ours | {name: self.theirs[name]}
        outcome = self.call(entry, objects)
        yield from self._leaks(outcome, objects)
        # A search, say, may answer 200 with nothing. Then it must answer so for an id that nobody has.
        if outcome.status != 404:
            for_nothing = self.call(entry, self.ours | {name: str(uuid4())})
            if outcome.status >= 500 or outcome.status != for_nothing.status:
                yield f"answers {outcome.status}, and {for_nothing.status} for an id that does not exist"

    def _leaks(self, outcome, sent):
        if outcome.their_rows_changed:
            yield "changes the other space's rows"
        text = outcome.text.lower()
        for value in sent.values():
            if THEIR_WORD in value:
                text = text.replace(value.lower(), "")  # An answer may repeat what it was asked.
        secrets = {THEIR_WORD, *self.theirs.values()} - {*self.ours.values(), *sent.values()}
        if shown := [secret for secret in secrets if secret.lower() in text]:
            yield f"shows the other space's {shown}"

    def call(self, entry, objects):
        """Makes the call, notes what it did, and undoes it."""
        written = set()

        def note_writes(execute, sql, *arguments):
            written.update(WRITE.findall(sql))
            return execute(sql, *arguments)

        with transaction.atomic():
            send = self._prepare(entry, objects)
            receipts = Receipt.objects.count()
            with connection.execute_wrapper(note_writes):
                response = send()
                text = text_of(response)
            written &= self.tables
            rows = rows_of(written)
            theirs_before = {row for row in self.their_rows if row[0] in written}
            outcome = Outcome(
                status=response.status_code,
                text=text,
                form_errors=[form.errors for form in forms_of(response) if form.is_bound and form.errors],
                receipts=Receipt.objects.count() - receipts,
                written=written,
                their_rows_changed=not theirs_before <= rows or self._adds_to_theirs(rows),
            )
            transaction.set_rollback(True)
        return outcome

    def _adds_to_theirs(self, rows):
        # SQLite stores a UUID without its hyphens.
        space_id = self.theirs["space_id"].replace("-", "")
        return any(space_id in row.replace("-", "") for _table, row in rows - self.rows_at_first)

    def _prepare(self, entry, objects):
        path, query, send = (Template(entry.template(part)).substitute(objects) for part in PARTS)
        address, body = f"{path}?{query}", json.loads(send or "{}")
        api, pages = self.admin if "organisation" in entry.passing else self.owner
        if entry.is_api:
            if "keys-only" in entry.passing:
                api = self.key
            elif "space=production" in entry.template("with"):
                api = self.production_api
            body = None if entry.method == "GET" else reason_for(entry.method, path) | body
            return lambda: api.request(entry.method, address, body, {"Idempotency-Key": str(uuid4())})
        # A call may sign the client out, and undoing it would not bring the cookie back.
        pages = copy.copy(pages)
        pages.cookies = copy.deepcopy(pages.cookies)
        if entry.method == "GET":
            return lambda: pages.get(address)
        shown = values_shown(pages.get(address))
        return lambda: pages.post(address, shown | REASON | body)


def reason_for(method, path):
    """The API refuses a member that it does not know, so only a body that has a `reason` gets one."""
    body = getattr(resolve(path).func.cls, method.lower()).contract.body
    return REASON if "reason" in getattr(body, "__struct_fields__", ()) else {}


def rows_of(tables):
    rows = set()
    with connection.cursor() as cursor:
        for table in tables:
            cursor.execute(f'SELECT * FROM "{table}"')
            rows |= {(table, repr(row)) for row in cursor.fetchall()}
    return rows


def text_of(response):
    data = response.getvalue()
    if zipfile.is_zipfile(io.BytesIO(data)):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            data = b"".join(map(archive.read, archive.namelist()))
    return data.decode(errors="replace")


def gist(text):
    return " ".join(strip_tags(text.rpartition("<h1>")[2]).split())[:300]


def forms_of(response):
    context = response.context or []
    page = context[0] if isinstance(context, list) and context else context
    return list(forms_among(page.flatten().values())) if page else []


def forms_among(values):
    for value in values:
        if isinstance(value, BaseFormSet):
            yield from (value.management_form, *value)
        elif isinstance(value, BaseForm):
            yield value
            yield from forms_among(vars(value).values())  # A form may hold a formset.


def values_shown(response):
    fields = (field for form in forms_of(response) for field in form)
    return {field.html_name: field.value() for field in fields if field.value() is not None}


def test_routes_that_cannot_be_called_here_say_why():
    """An open route has no caller to be held to, so each one says how it is covered."""
    beyond_the_walk = [entry for entry in ENTRIES if "open" in entry.passing or entry.method == "ANY"]
    assert [str(entry) for entry in beyond_the_walk if "not-called" not in entry.details] == []


def test_every_route_leaves_its_receipt_and_keeps_to_its_own_space(world):
    with time_machine.travel(datetime.now(UTC)) as clock:
        walk = Walk(world, clock)
        started = datetime.now(UTC)
        problems = []
        for entry in ENTRIES:
            # Some acts need a recent sign-in, however slow the machine is.
            clock.move_to(started)
            if "not-called" not in entry.details:
                problems += [f"{entry}: {problem}" for problem in walk.problems_of(entry)]
    assert not problems, "\n".join(["See tests/access/route_table.py.", *problems])
