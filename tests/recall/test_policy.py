"""The `policy` document: what is sensitive, what a diff would do, how long events stay, and the form."""

from datetime import UTC, datetime, timedelta
from itertools import product

import pytest
import time_machine
from hypothesis import given
from hypothesis import strategies as st

from apps.access.gate import Person
from apps.approvals.changes import changes_between, is_sensitive
from apps.approvals.consequences import consequences_of
from apps.approvals.models import Diff
from apps.approvals.services import propose
from apps.audit.actors import operator
from apps.privacy.sweep import sweep
from apps.recall.grants import rules_between, satisfies
from apps.spaces.documents import ORIGINS, RECALLED_KINDS, parse
from apps.spaces.models import Source
from apps.spaces.vocabulary import VERIFICATIONS
from apps.turns.storage.retention import live_messages
from tests.recall.support import action, agent, company, rule, said, send

PAGE = "/s/acme-sandbox/recall/"
RULES = st.builds(
    rule,
    st.sampled_from(ORIGINS),
    st.sampled_from(VERIFICATIONS),
    st.lists(st.sampled_from(RECALLED_KINDS[:2]), min_size=1, max_size=2),
    st.sampled_from(["support", "sales"]),
)


def proposed(world, **policy):
    return propose(world.space, "policy", policy, reason="A reason", author=Person(world.admin))


@given(st.lists(RULES, max_size=3), st.lists(RULES, max_size=3))
def test_a_change_of_rules_is_sensitive_exactly_when_someone_could_read_more(old, new):
    before, after = parse("policy", {"rules": old}), parse("policy", {"rules": new})

    def released(policy):
        for purpose in ("support", "sales"):
            reader = Source(vendor="Acme", purposes=[purpose])
            authors = enumerate([reader, Source(vendor="Acme"), Source(vendor="Other")])
            for (number, author), kind, level in product(authors, RECALLED_KINDS, VERIFICATIONS):
                if any(
                    satisfies(level, one.min_verification)
                    for one in rules_between(policy, reader, author, kind)
                ):
                    yield purpose, number, kind, level

    releases_more = bool(set(released(after)) - set(released(before)))
    assert is_sensitive(changes_between(None, "policy", before, after)) == releases_more


@pytest.mark.parametrize(
    ("was", "will_be", "sensitive"), [(7, 8, True), (3, 4, True), (30, 8, True), (7, 3, False)]
)
def test_days_that_release_more_keep_more_or_delete_sooner_are_sensitive(was, will_be, sensitive):
    before, after = (parse("policy", {"history_days": days}) for days in (was, will_be))
    assert is_sensitive(changes_between(None, "policy", before, after)) == sensitive


@pytest.mark.parametrize(
    ("document", "field"),
    [
        ({"history_days": 91}, "history_days"),
        ({"rules": [rule(kinds=[])]}, "rules[0].kinds"),
        ({"rules": [rule("everyone")]}, "rules[0].from"),
        (
            {"rules": [{"purpose": "support", "kinds": ["message"], "from": "any"}]},
            "rules[0].min_verification",
        ),
    ],
)
def test_a_faulty_policy_is_refused_by_field(world, document, field):
    body = {"space_id": str(world.space.id), "type": "policy", "document": document, "reason": "A reason"}
    answer = world.api().post("/v1/config/diffs", body)
    assert answer.status_code == 422 and answer.json()["detail"].startswith(f"document.{field}:")


def test_consequences_say_who_would_newly_see_whose_events_and_how_many(world):
    company(world, rule("source"))
    agent(world, "Capped", vendor="Other", verification_ceiling="V0")
    send(world.voice, said("One"), said("Two"), action("credit"))
    diff = proposed(world, rules=[rule("any", "V1", ["message"]), rule(purpose="suport")])
    found = consequences_of(diff)

    of_voice = [one for one in found.newly_released if one.author == "Voice"]
    assert [
        (one.reader, one.kinds, one.min_verification, one.events, one.other_vendor) for one in of_voice
    ] == [
        ("Chat", ["message"], "V1", 2, False),
        ("Rival", ["message"], "V1", 2, True),
    ]
    assert [(one.reader, one.events) for one in found.no_longer_released if one.events] == [("Voice", 3)]
    assert found.unused_purposes == ["suport"]
    page = world.pages().get(f"/s/acme-sandbox/diffs/{diff.id}/").text
    assert "Another vendor" in page and "No source has the purpose “suport”" in page


def test_events_stay_for_history_days_and_a_shorter_period_says_what_it_deletes(world):
    company(world)
    send(world.voice, said("One"))
    assert consequences_of(proposed(world, history_days=30)).messages_kept_longer == 1
    world.configure("policy", history_days=30)
    with time_machine.travel(datetime.now(UTC) + timedelta(days=29), tick=False) as clock:
        assert (
            sweep(world.space, actor=operator())["messages"] == 0 and live_messages(world.space).count() == 1
        )
        assert consequences_of(proposed(world, history_days=10)).messages_deleted == 1
        clock.shift(timedelta(days=2))
        assert not live_messages(world.space) and sweep(world.space, actor=operator())["messages"] == 1


def test_the_form_adds_and_removes_rules_and_refuses_half_of_one(world):
    company(world, rule(purpose="sales"))
    pages = world.pages(world.person("integration"))
    typed = {
        "base_version": world.space.version_of("policy"),
        "reason": "Let the chat know of calls",
        "history_days": 14,
        "rules-TOTAL_FORMS": 3,
        "rules-INITIAL_FORMS": 1,
        **{f"rules-{row}-origin": "source" for row in range(3)},
        **{f"rules-{row}-min_verification": "V1" for row in range(3)},
        "rules-0-purpose": "sales",
        "rules-0-DELETE": "on",
        "rules-1-purpose": " support ",
    }
    assert "Tick what it may read" in pages.post(PAGE, typed).text
    assert pages.post(PAGE, typed | {"rules-1-kinds": ["action", "message"]}).status_code == 302
    diff = Diff.objects.get(status="pending")
    assert diff.sensitive
    assert diff.document == {"history_days": 14, "rules": [rule("source", "V1", ["message", "action"])]}
