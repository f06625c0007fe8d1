import pytest

from apps.access.bindings import Binding
from apps.access.gate import Person
from apps.access.models import Identity
from apps.access.rules import Role
from apps.access.services.history import record_change
from apps.access.services.people import add_person, set_roles
from apps.access.services.sso import unlink
from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.privacy import pii_extra
from tests.approvals.diffs import approve, edit, modes, path_of, propose
from tests.support.records import CARD, message, turn
from tests.support.sign_in import apply_requests, later, use_link


def test_production_records_only_after_a_second_person_approves(world):
    space = world.production
    agent = world.key(source=world.new_source(space=space))
    assert agent.send(turn()).status_code == agent.send_events(message()).status_code == 404
    assert agent.get("/v1/sdk/profile").json()["features"] == []

    admin = world.api(space=space)
    proposal = propose(admin, space, "features", {"enabled": ["turns"]})
    assert approve(admin, proposal).status_code == 403
    assert approve(world.api(world.person("integration"), space), proposal).status_code == 403
    assert agent.send(turn()).status_code == 404

    assert (
        approve(world.api(world.person("security", space=space), space), proposal).json()["status"]
        == "applied"
    )
    assert agent.send(turn()).status_code == 200


def test_security_may_turn_a_feature_off_alone(world):
    world.configure("features", space=world.production, enabled=["turns"])
    security = world.api(world.person("security"), world.production)
    assert (
        approve(security, propose(security, world.production, "features", {"enabled": []})).status_code == 200
    )


@pytest.mark.parametrize(
    ("change", "sensitive"),
    [
        ({"content_mode": "hash_only"}, False),
        ({"content_mode": "stored"}, True),
        ({"kept_days": 29}, True),
        ({"scenario_days": 181}, True),
        ({"sample_rate": 0.2}, True),
        ({"sample_rate": 0.01}, False),
        ({"required_pins": []}, False),
    ],
)
def test_integrator_approves_only_what_is_not_sensitive(world, change, sensitive):
    base = {"content_mode": "pointer", "sample_rate": 0.1}
    world.configure("recording", base)
    integrator = world.api(world.person("integration"))
    proposal = propose(integrator, world.space, "recording", base | change)
    assert proposal.json()["sensitive"] is sensitive
    assert approve(integrator, proposal).status_code == (403 if sensitive else 200)


def test_naming_a_source_stored_is_sensitive_because_its_spans_would_be(world):
    sources = [{"source_id": str(world.source.id), "content_mode": "stored"}]
    assert propose(world.api(), world.space, "recording", {"sample_rate": 0, "sources": sources}).json()[
        "sensitive"
    ]


def test_stale_diff_never_applies(world):
    admin, version = world.api(), world.space.version_of("recording")
    first = propose(admin, world.space, "recording", {"content_mode": "hash_only"})
    second = propose(admin, world.space, "recording", {"kept_days": 10})
    assert [approve(admin, proposal).status_code for proposal in (first, second, first)] == [200, 409, 409]
    assert propose(admin, world.space, "recording", {}, base_version=version).status_code == 409
    assert world.space.recording.content_mode == "hash_only"


@pytest.mark.parametrize(
    ("document", "field"),
    [
        ({"kept_days": 91}, "document.kept_days"),
        ({"mode": 1}, "document.mode"),
        ([], "document"),
        (None, "document"),
    ],
)
def test_invalid_document_names_its_field(world, document, field):
    response = propose(world.api(), world.space, "recording", document)
    assert (response.status_code, response.json()["detail"].split(":")[0]) == (422, field)


def test_author_with_every_role_cannot_approve_their_own_in_production(world):
    author = world.person("admin", "security", "integration", "review", "analysis")
    api, space = world.api(author, world.production), world.production
    proposal = edit(api, space, kept_days=60)
    assert approve(api, proposal).status_code == 403
    by_page = world.pages(author).post(f"/s/acme/diffs/{proposal.json()['diff_id']}/approve/")
    assert by_page.status_code == 403
    assert "you cannot approve your own" in by_page.text
    assert world.production.recording.kept_days == 30
    assert [one["email"] for one in api.get(path_of(proposal, "approvers")).json()] == [world.admin.email]


def test_a_reset_counts_for_a_week_from_when_its_link_is_used(world):
    reviewer, space = world.person("security"), world.production
    author, theirs = world.api(space=space), world.api(reviewer, space)
    theirs.get("/v1/users/me")
    link = author.post(f"/v1/users/{reviewer.id}/invitation").json()["token"]
    apply_requests()
    proposal = edit(author, space, kept_days=60)
    assert "could be holding both" in approve(theirs, proposal).json()["detail"]
    with later(days=6):
        use_link(link)
    with later(days=12):
        assert approve(world.api(reviewer, space), proposal).status_code == 403
    with later(days=14):
        assert approve(world.api(reviewer, space), proposal).status_code == 200


def test_resetting_a_reviewer_through_a_borrowed_admin_still_counts(world):
    borrowed, reviewer, space = world.person("admin"), world.person("security"), world.production
    record_change(borrowed, "password_reset", actor=Person(world.admin).actor)
    record_change(reviewer, "second_factor_reset", actor=Person(borrowed).actor)
    author = world.api(space=space)
    proposal = edit(author, space, kept_days=60)
    assert approve(world.api(reviewer, space), proposal).status_code == 403
    assert author.get(path_of(proposal, "approvers")).json() == []


def test_unlinking_single_sign_on_is_a_reset(world):
    reviewer, space = world.person("security"), world.production
    Identity.objects.create(user=reviewer, issuer="https://id.example.com", subject="s1")
    unlink(reviewer, reason="Made again at the provider", actor=Person(world.admin).actor)
    proposal = edit(world.api(space=space), space, kept_days=60)
    assert approve(world.api(reviewer, space), proposal).status_code == 403


def test_removing_one_pin_is_a_change_and_reordering_is_none(world):
    api = world.api()
    assert edit(api, world.space, required_pins=["prompts"]).json()["changes"] == [
        {"subject": "Pin “model”", "before": "required", "after": "not required", "sensitive_because": ""}
    ]
    reordered = {"required_pins": ["model", "prompts"], "sample_rate": 0, "content_mode": "stored"}
    assert propose(api, world.space, "recording", reordered).json()["changes"] == []


def test_decision_keeps_who_invited_the_approver_and_gave_the_role(world):
    other_admin, space = world.person("admin"), world.production
    reviewer = add_person("reviewer@example.com", [Binding(Role.REVIEW)], actor=Person(world.admin).actor)
    set_roles(reviewer, [Binding(Role.SECURITY)], actor=Person(other_admin).actor)
    proposal = edit(world.api(space=space), space, kept_days=60)
    approve(world.api(reviewer, space), proposal)
    set_roles(reviewer, [Binding(Role.REVIEW)], actor=operator())

    standing = world.api(space=space).get(path_of(proposal)).json()["decider_standing"]
    assert (standing["invited_by"], standing["role"]) == (world.admin.email, "security")
    assert standing["granted_by"] == other_admin.email
    assert standing["invited_at"] < standing["granted_at"]
    receipt = Receipt.objects.get(chain_id=space.id, action="config.applied")
    assert {
        f"decider_{name}": value for name, value in standing.items() if value
    }.items() <= receipt.detail.items()
    page = world.pages().get(f"/s/acme/diffs/{proposal.json()['diff_id']}/").text
    assert other_admin.email in page
    assert "The author invited this approver" in page


def test_only_the_author_withdraws_and_a_rejection_keeps_its_reason(world):
    author, reviewer = world.api(world.person("integration")), world.api(world.person("security"))
    first, second = (edit(author, world.space, kept_days=days) for days in (10, 11))
    assert reviewer.post(path_of(first, "withdraw")).status_code == 403
    assert author.post(path_of(first, "withdraw")).json()["status"] == "withdrawn"
    rejected = reviewer.post(path_of(second, "reject"), {"reason": "Too short"}).json()
    assert (rejected["status"], rejected["decision_reason"]) == ("rejected", "Too short")
    assert [approve(reviewer, proposal).status_code for proposal in (first, second)] == [409, 409]


def test_comments_are_masked_in_order_and_leave_receipts(world):
    api = world.api()
    comments = path_of(edit(api, world.space, kept_days=10), "comments")
    assert [api.post(comments, {"text": text}).status_code for text in ("Why?", f"Card {CARD}", " ")] == [
        *(201, 201, 422)
    ]
    first, second = api.get(comments).json()
    assert first["text"] == "Why?"
    assert second["text"].startswith("Card ")
    assert CARD not in second["text"]
    assert Receipt.objects.filter(action="config.commented").count() == 2
    assert world.api(world.person("analysis")).post(comments, {"text": "Hello"}).status_code == 403


def test_proposing_again_keeps_what_changed_meanwhile(world):
    api, other = world.api(), world.new_source()
    stale = edit(api, world.space, kept_days=10, sources=modes((world.source, "pointer")))
    assert api.post(path_of(stale, "propose-again")).status_code == 409
    approve(api, edit(api, world.space, content_mode="hash_only", sources=modes((other, "stored"))))

    fresh = api.post(path_of(stale, "propose-again"))
    assert (fresh.status_code, fresh.json()["replaces"]) == (201, stale.json()["diff_id"])
    assert api.get(path_of(stale)).json()["status"] == "withdrawn"
    assert api.post(path_of(stale, "propose-again")).status_code == 409
    approve(api, fresh)
    recording = world.space.recording
    assert (recording.content_mode, recording.kept_days) == ("hash_only", 10)
    assert (recording.mode_of(world.source.id), recording.mode_of(other.id)) == ("pointer", "stored")


def test_proposing_again_is_judged_afresh(world):
    integrator = world.api(world.person("integration"))
    stale = edit(integrator, world.space, content_mode="pointer")
    world.configure("recording", content_mode="hash_only")
    fresh = integrator.post(path_of(stale, "propose-again"))
    assert (stale.json()["sensitive"], fresh.json()["sensitive"]) == (False, True)
    assert approve(integrator, fresh).status_code == 403


def test_author_cannot_approve_their_edits_through_someone_elses_proposal(world):
    space = world.production
    author = world.api(world.person("security"), space)
    proposal = edit(author, space, kept_days=90)
    for rate in (0.01, 0.02):
        world.configure("recording", space=space, sample_rate=rate)
        proposal = world.api(world.person("integration"), space).post(path_of(proposal, "propose-again"))
    assert approve(author, proposal).status_code == 403
    assert approve(world.api(space=space), proposal).status_code == 200


def test_rollback_is_a_new_diff_under_the_same_rules(world):
    integrator = world.api(world.person("integration"))
    tightening = edit(integrator, world.space, content_mode="hash_only")
    assert integrator.post(path_of(tightening, "rollback"), {"reason": "Undo"}).status_code == 409
    approve(integrator, tightening)

    rollback = integrator.post(path_of(tightening, "rollback"), {"reason": "Undo"})
    assert (rollback.json()["status"], rollback.json()["rollback_of"]) == (
        "pending",
        tightening.json()["diff_id"],
    )
    assert approve(integrator, rollback).status_code == 403
    assert approve(world.api(), rollback).status_code == 200
    assert world.space.recording.content_mode == "stored"
    assert integrator.post(path_of(tightening, "rollback"), {"reason": "Again"}).status_code == 409


def test_any_version_can_be_compared_and_restored(world):
    api = world.api()
    old, middle, new = (world.configure("recording", kept_days=days).applied_version for days in (10, 20, 40))

    def compared(**versions):
        changes = api.get("/v1/config/recording/compare", **versions).json()["changes"]
        return [(change["before"], change["after"]) for change in changes]

    assert compared(from_version=middle, to_version=old) == [("20 days", "10 days")]
    assert compared(from_version=old) == [("10 days", "40 days")]

    def restore(version):
        return api.post("/v1/config/recording/restore", {"version": version, "reason": "Go back"})

    assert [restore(version).status_code for version in (new, world.space.version_of("features"))] == [
        409,
        404,
    ]
    approve(api, restore(old))
    assert world.space.recording.kept_days == 10
    approve(api, restore(0))
    assert (world.space.recording.kept_days, world.space.recording.sample_rate) == (30, 0.05)


def test_sandbox_settings_reach_production_by_source_name(world):
    production = world.production
    twin, own = (world.new_source(name, space=production) for name in ("WhatsApp agent", "Voice agent"))
    world.configure("recording", space=production, sources=modes((own, "hash_only")))
    sandbox_only = world.new_source("Experiment")
    world.configure(
        "recording", kept_days=14, sources=modes((world.source, "pointer"), (sandbox_only, "stored"))
    )

    def copy(api, document_type="recording"):
        return api.post(f"/v1/config/{document_type}/from-sandbox", {"reason": "Tried it"})

    api = world.api(space=production)
    proposal = copy(api).json()
    assert (proposal["status"], proposal["from_sandbox"], proposal["document"]["kept_days"]) == (
        "pending",
        True,
        14,
    )
    assert {entry["source_id"]: entry["content_mode"] for entry in proposal["document"]["sources"]} == {
        str(twin.id): "pointer",
        str(own.id): "hash_only",
    }
    assert "left out: Experiment" in world.pages().get("/s/acme/diffs/from-sandbox/recording/").text
    assert copy(api, "webhook-endpoints").status_code == copy(world.api()).status_code == 409
    assert copy(world.api(world.person("integration", space=production), production)).status_code == 404


def test_second_pass_must_be_installed_at_proposal_and_at_approval(world, monkeypatch):
    api = world.api()
    monkeypatch.setattr(pii_extra, "is_installed", lambda: True)
    proposal = edit(api, world.space, pii_model=True)
    monkeypatch.setattr(pii_extra, "is_installed", lambda: False)
    for refused in (approve(api, proposal), edit(api, world.space, pii_model=True)):
        assert refused.status_code == 422
        assert "pip install" in refused.json()["detail"]
    assert not world.space.recording.pii_model
