from apps.access.gate import Person
from apps.approvals.selectors import count_waiting_for
from apps.audit.actors import operator
from apps.privacy.sweep import sweep
from tests.approvals.diffs import approve, edit, page_of, path_of
from tests.support.records import message, turn
from tests.support.sign_in import later


def test_an_integrator_can_neither_reject_nor_outdate_an_emergency_stop(world):
    integrator, security = world.person("integration"), world.api(world.person("security"))
    api, stop = world.api(integrator), edit(security, world.space, "features", enabled=[])
    assert api.post(path_of(stop, "reject")).status_code == 403
    pages = world.pages(integrator)
    assert "Reason for rejecting" not in pages.get(page_of(stop, world.space)).text
    assert pages.post(page_of(stop, world.space), {"reason": "Not now"}).status_code == 200
    assert edit(api, world.space, "features").json()["status"] == "unchanged"
    assert approve(security, stop).json()["status"] == "applied"

    harmless = edit(security, world.space, required_pins=[])
    own = edit(api, world.space, kept_days=60)
    assert [api.post(path_of(diff, "reject")).status_code for diff in (harmless, own)] == [200, 200]


def test_a_decision_or_comment_stays_in_the_inbox_until_it_is_opened(world):
    author, reviewer = world.person("integration"), world.person("security")
    pages, security = world.pages(author), world.api(reviewer)
    proposal = edit(world.api(author), world.space, kept_days=60)
    assert count_waiting_for(Person(author)) == 0
    for act, body in (("comments", {"text": "Why 60?"}), ("reject", {"reason": "Too long"})):
        security.post(path_of(proposal, act), body)
        assert count_waiting_for(Person(author)) == 1
        inbox = pages.get("/s/acme-sandbox/diffs/").text
        assert "New decisions and comments" in inbox
        assert page_of(proposal, world.space) in inbox
        pages.get(page_of(proposal, world.space))
        assert count_waiting_for(Person(author)) == 0

    assert count_waiting_for(Person(reviewer)) == 0
    world.api(author).post(path_of(proposal, "comments"), {"text": "Would 45 do?"})
    assert [count_waiting_for(Person(one)) for one in (author, reviewer, world.admin)] == [0, 1, 0]


def test_a_diff_that_changes_nothing_reaches_no_inbox(world):
    assert edit(world.api(world.person("integration")), world.space).status_code == 200
    assert count_waiting_for(Person(world.admin)) == 0

    entry = {
        "endpoint_id": "siem",
        "url": "https://siem.example.test/",
        "event_types": ["*"],
        "enabled": True,
    }
    world.configure("webhook-endpoints", [entry])
    typed = entry | {"reason": "No edit", "base_version": world.space.version_of("webhook-endpoints")}
    answer = world.pages().post("/s/acme-sandbox/webhooks/endpoints/siem/edit/", typed)
    assert "These settings are already in force." in answer.text


def test_a_retention_diff_counts_the_messages_that_the_sweep_then_deletes(world):
    world.agent.send(turn(conversation_id="kept", flags=["error"]))
    world.agent.send_events(*(message(conversation_id=name) for name in ("kept", "kept", "short")))
    with later(days=10):
        api = world.api()
        sweep(world.space, actor=operator())
        longer, shorter = (edit(api, world.space, kept_days=days) for days in (60, 7))
        assert api.get(path_of(longer, "consequences")).json()["messages_kept_longer"] == 2
        assert api.get(path_of(shorter, "consequences")).json()["messages_deleted"] == 2
        assert "deletes 2 messages" in world.pages().get(page_of(shorter, world.space)).text
        approve(api, shorter)
        assert sweep(world.space, actor=operator())["messages"] == 2
