"""Tries to make each rule of release false. Every text is `secret-<name>`, and each test lists the names told."""

import pytest

from apps.audit.actors import operator
from apps.conversations.models import Message
from apps.privacy.drops import run_drops
from apps.privacy.erasure import run_erasures
from apps.privacy.sweep import sweep
from tests.recall.support import (
    ANA,
    ANA_EMAIL,
    BOB,
    action,
    agent,
    company,
    context,
    everything_told,
    handoff,
    history,
    item,
    rule,
    said,
    send,
    verify,
)
from tests.support.privacy import after, ago
from tests.support.records import turn


@pytest.mark.parametrize(
    ("origin", "told"),
    [("source", {"chat"}), ("vendor", {"chat", "voice"}), ("any", {"chat", "voice", "rival", "unnamed"})],
)
def test_a_rule_reaches_only_the_sources_that_it_says(world, origin, told):
    company(world, rule(origin))
    unnamed, also_unnamed = (agent(world, name, vendor=None) for name in ("Unnamed", "Also unnamed"))
    for name, key in {
        "chat": world.chat,
        "voice": world.voice,
        "rival": world.rival,
        "unnamed": unnamed,
    }.items():
        send(key, said(f"secret-{name}"))
    assert everything_told(world.chat) == told
    assert everything_told(also_unnamed) == (told if origin == "any" else set())
    assert context(world.chat)["withheld"] == 0, "a count would tell that the other events exist"


def test_only_a_rules_purpose_and_kinds_are_released(world):
    company(world, rule(kinds=["action"]), rule(purpose="sales"))
    event = said(
        None, kind="system_event", canonical_type="order.sent", fields={"to": "secret-event"}, content=None
    )
    send(world.voice, said("secret-message"), action("credit", "secret-action"), event)
    assert everything_told(world.chat) == {"action"}
    assert everything_told(agent(world, "Sales", purposes=["sales"])) == {"message", "action", "event"}
    assert everything_told(agent(world, "No purpose", purposes=[])) == set()
    world.configure("features", enabled=[])
    assert everything_told(world.chat) == set()


def test_another_customers_events_stay_theirs_wherever_they_are_filed(world):
    company(world, rule("any"))
    company_handle = {"type": "email_domain", "value": "example.com"}
    as_subjects = [
        {"kind": "person", "handles": [ANA]},
        {"kind": "person", "handles": [{**ANA_EMAIL, "value": "b@x.io"}]},
    ]
    no_handle = {"handles": [], "object_refs": ["order:shop:1"]}
    send(
        world.voice,
        said("secret-ana"),
        said("secret-nameless-alone", **no_handle),
        said("secret-bob", "bobs", BOB),
        said("secret-ana-in-group", "group"),
        said("secret-bob-in-group", "group", BOB),
        said("secret-both", "group", handles=[ANA, BOB]),
        said("secret-nameless-in-group", "group", **no_handle),
        said("secret-two-subjects", "pair", handles=[], subjects=as_subjects),
        said("secret-ana-in-task", None, task_id="nightly"),
        said("secret-bob-in-task", None, BOB, task_id="nightly"),
        said("secret-ana-as-staff", "bobs", {**ANA, "subject_kind": "staff"}, role="human_agent"),
        said("secret-ana-at-work", "work", handles=[ANA, company_handle]),
        said("secret-bob-at-work", "his work", handles=[BOB, company_handle]),
    )
    # Another source happens to use the same conversation id, for a customer whom it does not name.
    send(world.rival, said("secret-same-id", **no_handle))
    assert everything_told(world.chat) == {
        "ana",
        "nameless-alone",
        "ana-in-group",
        "ana-in-task",
        "ana-at-work",
    }
    assert everything_told(world.chat, BOB) == {"bob", "bob-in-group", "bob-in-task", "bob-at-work"}
    assert everything_told(world.chat, company_handle) == set()


def test_handles_are_joined_only_by_identify(world):
    company(world)
    user, lookalike = ({"type": "app_user_id", "value": value} for value in ("u-1", ANA_EMAIL["value"]))
    send(
        world.voice,
        said("secret-together", handles=[ANA, ANA_EMAIL]),
        said("secret-email", "mail", ANA_EMAIL),
        said("secret-app", "app", user),
        said("secret-whatsapp", "chat", {"type": "wa_id", "value": "551112345678"}),
        item("identify", handles=[ANA, ANA_EMAIL], method="declared"),
    )
    send(world.rival, item("identify", handles=[ANA, user]))
    assert everything_told(world.chat) == {"together"}
    assert everything_told(world.chat, lookalike) == set()
    send(world.voice, item("identify", handles=[ANA, ANA_EMAIL]), item("identify", handles=[user, ANA_EMAIL]))
    assert everything_told(world.chat) == {"together", "email", "app"}


def test_a_number_is_the_same_customer_with_and_without_its_ninth_digit(world):
    company(world)
    send(world.voice, said("secret-call", who=BOB))
    assert everything_told(world.chat, {"type": "wa_id", "value": "552198765432"}) == {"call"}


def test_a_level_counts_only_where_for_whom_and_while_it_was_proved(world):
    company(world, rule(level="V2"), rule(kinds=["action"], level="V1"))
    send(world.voice, said("secret-message"), action("credit", "secret-action"))
    send(
        world.chat,
        verify("V2", "another conversation"),
        verify("V2", who=BOB),
        verify("V2", valid_until=ago(seconds=1)),
        verify("V2", occurred_at=ago(hours=25)),
    )
    send(world.rival, verify("V2"))
    unproved = context(world.chat, verification="V2")
    assert unproved["verification"] == {"requested": "V2", "effective": "V0", "reason": "not_proven"}
    assert unproved["withheld"] == 2 and everything_told(world.chat, verification="V2") == set()
    assert everything_told(world.chat, verification="no_customer") == set()

    send(world.chat, said("Hello", "now", verification_hint="V1"))
    assert everything_told(world.chat, verification="V2") == {"action"}
    send(world.chat, verify("V2"))
    assert everything_told(world.chat, verification="V2") == {"action", "message"}
    assert everything_told(world.chat, verification="V0") == set()
    assert not context(world.chat, conversation=None, verification="V2")["etag"]

    capped = agent(world, "Capped", verification_ceiling="V1")
    assert context(capped, verification="V2")["verification"]["reason"] == "source_ceiling"
    assert everything_told(capped, verification="V2") == {"action"}

    send(world.chat, item("conversation.ended", conversation_id="now"))
    assert everything_told(world.chat, verification="V2") == set()


def test_a_source_vouches_for_no_more_than_it_may_now(world):
    company(
        world,
        rule(kinds=["message"], level="V2"),
        rule(kinds=["action"], level="V1"),
        rule(kinds=["system_event"]),
    )
    login = agent(world, "Login", vendor=None)
    event = said("secret-email", "mail", ANA_EMAIL, kind="system_event", canonical_type="mail.sent")
    send(world.voice, said("secret-message"), action("credit", "secret-action"), event)
    send(login, verify("V2"), item("identify", handles=[ANA, ANA_EMAIL]))
    assert everything_told(world.chat, verification="V2") == {"message", "action", "email"}
    world.api().request("PATCH", f"/v1/sources/{login.source.id}", {"verification_ceiling": "V1"})
    assert everything_told(world.chat, verification="V2") == {"action", "email"}
    world.api().post(f"/v1/sources/{login.source.id}/revoke", {"reason": "It vouched for anyone"})
    assert everything_told(world.chat, verification="V2") == set()


def test_no_customer_opens_only_the_rules_that_name_it_or_need_no_proof(world):
    company(world, rule(kinds=["message"], level="V1"), rule(kinds=["action"], level="no_customer"))
    office = agent(world, "Back office", audience="internal_agent", verification_ceiling="no_customer")
    send(world.voice, said("secret-message"), action("credit", "secret-action"), verify("V2"))
    assert everything_told(office, verification="no_customer") == {"action"}
    assert everything_told(office, verification="V2") == {"message"}


def test_internal_notes_and_handoff_reasons_never_reach_a_customer_facing_agent(world):
    company(world, rule("any"))
    send(
        world.chat,
        said("secret-public"),
        said("secret-note", role="human_agent", visibility="internal"),
        action("flag", "secret-internal-action", visibility="internal"),
        handoff("secret-reason"),
    )
    assert everything_told(world.chat) == {"public"}
    assert "handoff to a human" in context(world.chat)["text"]
    assert history(world.chat, "search", query="reason note").json()["items"] == []
    desk = agent(world, "Desk", audience="human")
    assert everything_told(desk) == {"public", "note", "internal-action", "reason"}


@pytest.mark.parametrize("kept_by", ["hold", "complaint", "sample"])
def test_what_stays_for_another_reason_is_never_recalled(world, kept_by):
    company(world)
    world.configure("recording", sample_rate=float(kept_by == "sample"))
    send(world.voice, said("secret-old"), item("identify", handles=[ANA, ANA_EMAIL], conversation_id="call"))
    world.voice.send(turn(conversation_id="call"))
    if path := {"hold": "/v1/legal-holds", "complaint": "/v1/turns/promote"}.get(kept_by):
        assert world.api().post(path, {"conversation_id": "call", "reason": "complaint"}).status_code < 300
    assert everything_told(world.chat) == {"old"}
    with after(days=8):
        sweep(world.space, actor=operator())
        assert Message.objects.count() == 2
        send(world.voice, said("secret-new"), said("secret-email", "mail", ANA_EMAIL))
        assert everything_told(world.chat) == {"new"}
        world.configure("policy", history_days=30)
        assert everything_told(world.chat) == {"new"}
        with after(days=20):
            assert everything_told(world.chat) == {"new"}


def test_history_days_count_from_when_an_event_happened(world):
    company(world, history_days=2)
    send(
        world.voice,
        said("secret-imported", occurred_at=ago(days=3)),
        said("secret-recent", occurred_at=ago(days=1)),
    )
    assert everything_told(world.chat) == {"recent"}


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.parametrize(
    ("target", "left"),
    [
        ({"target": "handle", "handle": ANA}, set()),
        ({"target": "conversation", "conversation_id": "call"}, {"in-task", "under-task"}),
        ({"target": "task", "task_id": "nightly"}, {"call"}),
    ],
)
def test_what_was_erased_is_gone_from_the_next_read_even_if_a_hold_keeps_it(world, target, left, held):
    company(world)
    send(
        world.voice,
        said("secret-call"),
        said("secret-in-task", None, task_id="nightly"),
        said("secret-under-task", "hers", task_id="nightly"),
        said("Bob shares the task", "his", BOB, task_id="nightly"),
    )
    api, before = world.api(), context(world.chat)
    if held:
        api.post("/v1/legal-holds", {"handle": ANA, "reason": "A case"})
    assert api.post("/v1/forget", target).status_code == 202
    assert everything_told(world.chat) == left
    assert not context(world.chat, known_etag=before["etag"]).get("not_modified")
    run_erasures()
    send(world.voice, said("secret-afterwards"))
    assert everything_told(world.chat) == left | {"afterwards"}


def test_what_was_erased_from_a_shared_task_is_gone_by_its_other_handle_too(world):
    company(world)
    hers = said("secret-in-task", None, task_id="nightly", handles=[ANA, ANA_EMAIL])
    send(world.voice, hers, said("secret-his", "his", BOB, task_id="nightly"))
    assert everything_told(world.chat, ANA_EMAIL) == {"in-task"}
    world.api().post("/v1/forget", {"target": "handle", "handle": ANA})
    assert (everything_told(world.chat, ANA_EMAIL), everything_told(world.chat, BOB)) == (set(), {"his"})


def test_text_that_was_dropped_or_never_kept_is_not_recalled(world):
    company(world)
    quiet = agent(world, "Quiet")
    world.configure("recording", sources=[{"source_id": str(quiet.source.id), "content_mode": "hash_only"}])
    send(quiet, said("secret-unkept"), action("refund", "secret-unkept-result"))
    send(world.voice, said("secret-dropped"), said("secret-lapsed", valid_until=ago(seconds=1)))
    assert everything_told(world.chat) == {"dropped"}
    shown = history(world.chat, "search", query="lapsed", filters={"show_expired": True}).json()["items"]
    assert len(shown) == 1
    drop = {
        "source_id": str(world.voice.source.id),
        "since": ago(days=1),
        "until": ago(days=-1),
        "with_messages": True,
    }
    assert world.api().post("/v1/retention/drops", drop | {"reason": "Too much"}).status_code == 202
    run_drops()
    assert everything_told(world.chat) == set()
    assert "action refund\n" in context(world.chat)["text"] and "customer:" not in context(world.chat)["text"]


def test_a_damaged_row_is_passed_over(world):
    company(world)
    send(world.voice, said("secret-damaged"))
    Message.objects.update(payload=b"\x03" + b"x" * 60)
    send(world.voice, said("secret-whole"))
    assert everything_told(world.chat) == {"whole"}
