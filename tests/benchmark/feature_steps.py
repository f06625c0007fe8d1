"""What `features` times. Each group runs with a small input and a large one, and checks its answers."""

import html
import io
import re
from contextlib import redirect_stdout
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import product
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from django.core.management import call_command
from django.test import Client

from apps.access.selectors import organisation_admins
from apps.access.services.tokens import issue_token
from apps.audit.actors import operator
from apps.audit.models import Chain
from apps.audit.selectors import ReceiptFilter, receipts_matching
from apps.complaints.id_lists import MAX_IDS
from apps.conversations.selectors import conversation_key
from apps.core.crypto.signing import public_key
from apps.privacy import tasks
from apps.spaces.documents import as_json
from apps.spaces.services.keys import issue_key
from apps.turns.queries.export import MOST_TURNS
from apps.turns.storage.retention import in_sample
from tests.benchmark.customers import LONG, SHORT, converse, email, fresh_name, phone, send_turns
from tests.benchmark.features import seconds_of
from tests.support.records import message, turn
from tests.support.world import PASSWORD, Api


class Size(NamedTuple):
    # A sealed conversation, and the turns that it has. It has as many messages.
    name: str
    turns: int

    def pick(self, small, large):
        return small if self is SMALL else large

    def __str__(self):
        return f"{self.turns:,} turns"


SMALL, LARGE = Size("few", SHORT), Size("many", LONG)


class Doors:
    def __init__(self, space):
        self.space, self.source = space, space.sources.earliest("created_at")
        admin = organisation_admins()[0]
        self.person = Api(issue_token(admin, space, actor=operator()))
        self.agent = Api(issue_key(self.source, scopes=["track", "context"], actor=operator()).secret)
        self.browser = Client(SERVER_NAME="localhost")
        self.browser.force_login(admin)

    def get(self, path, **query):
        return answered(self.person.get(path, **query)).json()

    def post(self, path, **body):
        return answered(self.person.post(path, body)).json()

    def submit(self, path, **form):
        """Posts a form, and gives the page or the download that it leads to."""
        response = answered(self.browser.post(f"/s/{self.space.slug}/{path}", form, follow=True))
        assert response.request["PATH_INFO"].startswith("/s/"), response.redirect_chain
        return response

    def download(self, path, form, at_least):
        lines = sum(part.count(b"\n") for part in self.submit(path, format=form).streaming_content)
        assert lines >= at_least, lines


def answered(response):
    assert response.status_code in (200, 201, 202), response.text
    return response


def command(*arguments):
    with redirect_stdout(io.StringIO()):
        call_command(*arguments)


def erasure(doors, size):
    def erase(turns, mentions=0, **target):
        [member] = target
        request = doors.post("/v1/forget", target=member.removesuffix("_id"), **target)
        for job in (tasks.erase, tasks.search_for_mentions, tasks.erase):
            job()
        done = doors.get(f"/v1/forget/{request['request_id']}")
        assert (done["status"], done["erased"]["turns"]) == ("completed", turns), done
        assert done["erased"].get("mentions", 0) == mentions, done

    def preview(typed):
        assert f"<strong>{size.turns:,}</strong>" in doors.submit("erasures/", kind="typed", value=typed).text

    name = fresh_name()
    converse(doors.source, name, size.turns)
    yield "Erase a conversation", size, partial(erase, size.turns, conversation_id=name)

    name = fresh_name()
    converse(doors.source, name, size.turns, as_task=True)
    yield "Erase a task", size, partial(erase, size.turns, task_id=name)

    name, other, mentions = fresh_name(), fresh_name(), size.turns // SHORT
    handle = email(name)
    converse(doors.source, name, size.turns, handle=handle, as_task=True)
    send_turns(doors.source, [turn(conversation_id=other, args=handle["value"]) for _ in range(mentions)])
    doors.browser.post("/account/reauthenticate/", {"password": PASSWORD})
    yield "Preview an erasure", size, partial(preview, handle["value"])
    yield "Place a hold", size, partial(doors.post, "/v1/legal-holds", handle=handle, reason="Benchmark")
    release = f"/v1/legal-holds/{doors.get('/v1/legal-holds')['items'][0]['hold_id']}/release"
    yield "Release it", size, partial(doors.post, release, reason="Benchmark")
    given = f"{size}, {mentions} in others'"
    yield "Erase a handle, searching the space", given, partial(erase, size.turns, mentions, handle=handle)


def export(doors, size):
    most = min(doors.space.turns.count(), MOST_TURNS - LONG)
    since = doors.space.turns.order_by("-started_at")[most - 1].started_at + timedelta(minutes=1)
    query, turns = size.pick(
        (f"conversation={conversation_key(doors.space, size.name)}", size.turns),
        (f"since={since:%Y-%m-%dT%H:%M}", most - LONG),
    )
    given = size.pick(size, f"about {round(most, -4):,} turns")
    for name, form in (("CSV", "csv"), ("JSON Lines", "jsonl")):
        yield (
            f"Export turns as {name}",
            given,
            partial(doors.download, f"turns/-/export/?{query}", form, turns),
        )

    action = size.pick("legal_hold.created", "")
    query, count = f"action={action}", receipts_matching(doors.space.id, ReceiptFilter(action=action)).count()
    given = f"{count:,} receipts"
    yield "Export the audit log", given, partial(doors.download, f"audit/export/?{query}", "csv", count)


def evidence(doors, size):
    with NamedTemporaryFile(buffering=0) as file:

        def make():
            file.write(answered(doors.person.post("/v1/case-files", {"conversation_id": size.name})).content)

        yield "Make a case file, with its proofs", size, make
        yield "`verify-case`", size, partial(command, "verify-case", file.name, "--public-key", public_key())

    day, limit = doors.space.index_entries.get(turn_id="many-0").day, size.pick(50, 1000)
    yield "Read a day's index", f"{limit:,} rows", partial(doors.get, f"/v1/turns/index/{day}", limit=limit)
    if size is LARGE:
        kept, receipts = doors.space.index_entries.count(), Chain.objects.get(id=doors.space.id).seq
        given = f"{round(kept, -3):,} kept turns, {round(receipts, -3):,} receipts"
        yield "`verify`", given, partial(command, "verify")


def desk(doors, size):
    def look_up(text):
        assert 'name="conversation"' in doors.submit("complaints/", query=text).text

    def promote(name):
        key = conversation_key(doors.space, name)
        assert f"Turns promoted: {size.turns}" in doors.submit(f"complaints/{key}/", reason="complaint").text

    name = fresh_name()
    while in_sample(conversation_key(doors.space, name), doors.space.recording.sample_rate):
        name = fresh_name()
    converse(doors.source, name, size.turns, handle=email(name))
    yield "Look up an id", size, partial(look_up, name)
    yield "Look up a phone", size, partial(look_up, phone(10**7 + size.turns)["value"])
    yield "Look up an e-mail", size, partial(look_up, email(name)["value"])
    yield "Promote a conversation", size, partial(promote, name)

    name, count, pages = fresh_name(), size.pick(5, MAX_IDS), []
    ids = [f"{name}-{n}" for n in range(count)]
    send_turns(doors.source, [turn(conversation_id=one) for one in ids * SHORT])
    yield (
        "Match a list",
        f"{count} ids",
        lambda: pages.append(doors.submit("complaints/list/", ids="\n".join(ids))),
    )
    preview = html.unescape(re.search(r'name="preview" value="([^"]+)"', pages[0].text)[1])
    keep = partial(doors.submit, "complaints/list/keep/", preview=preview, reason="complaint")
    yield "Promote the list", f"{count} ids", keep
    assert not doors.space.turns.filter(conversation_id=conversation_key(doors.space, ids[-1]), kept_at=None)


def replay(doors, size):
    turn_ids = [f"{size.name}-{n}" for n in range(size.turns)][-size.pick(1, 50) :]
    build = {"pins": {"model": "model-1", "prompts": {"core": "v16"}}}
    create = partial(doors.post, "/v1/scenarios", name="Benchmark", turn_ids=turn_ids)
    yield "Create a scenario", size.pick("1 turn", "50 turns"), create
    scenario = doors.get("/v1/scenarios")["items"][0]
    named = {"scenario_id": scenario["scenario_id"]}
    fetch = partial(doors.post, "/v1/replay/cases", turn_id=turn_ids[-1], build=build, **named)
    yield "Fetch a case", f"after {size.turns:,} messages", fetch

    outcomes = [{"id": one["id"], "kind": one["kind"], "outcome": "pass"} for one in scenario["assertions"]]
    results = [
        named | {"turn_id": turn_id, "run": run + 1, "status": "completed", "assertions": outcomes[:5]}
        for turn_id, run in product(turn_ids, range(size.pick(5, 100)))
    ]
    report = partial(
        doors.post, "/v1/scenario-runs", scenario_ids=[*named.values()], build=build, results=results
    )
    yield "Report a run", f"{len(results):,} results", report


def agent(doors, size):
    name, count = fresh_name(), size.pick(2, 500)
    items = [message(conversation_id=f"{name}-{n // 2}", handles=[phone(n)]) for n in range(count)]
    yield "`POST /v1/batch`", f"{count} messages", lambda: answered(doors.agent.send_events(*items))
    body = {"conversation_id": size.name, "include": ["budget"]}
    yield "`POST /v1/context` with a budget", size, lambda: answered(doors.agent.post("/v1/context", body))
    days = size.pick(1, 90)
    since = (datetime.now(UTC) - timedelta(days=days - 1)).date()
    yield (
        "`GET /v1/context-use`",
        size.pick("1 day", "90 days"),
        partial(doors.get, "/v1/context-use", since=since),
    )


def approvals(doors, size):
    def propose(document):
        return doors.post("/v1/config/diffs", **draft, document=document, reason="Benchmark")

    def change(document):
        doors.post(f"/v1/config/diffs/{propose(document)['diff_id']}/approve")

    draft, before = {"space_id": str(doors.space.id), "type": "recording"}, as_json(doors.space.recording)
    members = size.pick({"kept_days": 60}, {"kept_days": 7, "scenario_days": 7, "required_pins": ["prompts"]})
    given = size.pick("keeps longer", "keeps less, changes pins")
    yield (
        "Preview a diff",
        given,
        partial(doors.post, "/v1/config/preview", **draft, document=before | members),
    )
    yield "Propose and approve it", given, partial(change, before | members)
    change(before)


def lists(doors, size):
    """Only the slowest has a row."""
    space, limit = doors.space, size.pick(10, 100)
    day = space.index_entries.get(turn_id="many-0").day
    paths = [
        *(
            "receipts",
            "receipts?kind=admin",
            "receipts?action=case.exported",
            f"receipts?source_id={doors.source.id}",
        ),
        *("seals", "organisation/receipts", "organisation/seals", "legal-holds", "forget", "retention/drops"),
        *("scenarios", "changes", "notifications", "webhooks/deliveries", "users", "projects"),
        *(f"{path}?space_id={space.id}" for path in ("config/diffs", "config/history", "sources")),
        f"sources/{doors.source.id}/keys",
    ]
    paths = [f"/v1/{path}{'&' if '?' in path else '?'}limit={limit}" for path in paths]
    paths += [f"/v1/seals/{day}/leaves", "/v1/retention", f"/v1/sources/{doors.source.id}/checkup"]
    slowest = max(paths, key=lambda path: seconds_of(partial(doors.get, path)))
    yield f"The slowest of {len(paths)} other lists", f"{limit} a page", partial(doors.get, slowest)


GROUPS = {
    group.__name__: group for group in (lists, export, evidence, desk, replay, agent, approvals, erasure)
}
