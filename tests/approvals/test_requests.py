from importlib import import_module

import pytest
from django.apps import apps
from django.core import mail
from django.core.management import CommandError, call_command

from apps.access.gate import Person
from apps.access.models import AccessRequest, Identity, PersonalToken, Tie, User
from apps.access.services import invitations, sso
from apps.access.services.decisions import apply_due
from apps.approvals.notices import send_due
from apps.approvals.selectors import count_waiting_for
from apps.audit.actors import operator
from apps.audit.models import Receipt
from apps.spaces.models import Space
from apps.spaces.services.projects import create_project
from niadra_console.sign_in_environment import SingleSignOn
from tests.approvals.diffs import approve, edit, page_of
from tests.support.sign_in import later, use_link
from tests.support.world import Api

WHY = {"reason": "A good reason"}
BANNER = "two-person rule is not yet in force"


def arrive(world, user, space=None):
    api = world.api(user, space or world.production)
    assert api.get("/v1/users/me").status_code == 200
    return api


@pytest.fixture
def ruled(world):
    """The admin and one reviewer of production have each used a token."""
    world.reviewer = world.person("security", space=world.production)
    world.first, world.second = arrive(world, world.admin), arrive(world, world.reviewer)
    return world


@pytest.fixture
def outbox(settings):
    settings.EMAIL_HOST = "127.0.0.1"

    def sent():
        mail.outbox.clear()
        send_due()
        return {message.to[0]: message for message in mail.outbox}

    return sent


@pytest.fixture
def provider_settings(settings):
    roles = {"appsec": ["security"], "it": ["admin"], "staff": ["review"]}
    settings.SSO = SingleSignOn(
        "https://sso.example.test", "id", "secret", "Acme", [], "groups", roles, False
    )


def invite(api, role="security", email="new@example.com", **place):
    return api.post("/v1/users", {"email": email, "roles": [{"role": role, **place}]}).json()


def set_roles(api, user, *roles):
    return api.request("PUT", f"/v1/users/{user.id}/roles", {"roles": roles}).json()


def decide(api, asked, act="approve"):
    return api.post(f"/v1/requests/{asked['request_id']}/{act}")


def state_of(api, asked):
    return api.get(f"/v1/requests/{asked['request_id']}").json()


def newcomer(email="new@example.com"):
    return User.objects.get(email=email)


def test_production_says_that_the_rule_is_off_until_two_approvers_have_been_seen(world):
    pages, reviewer = world.pages(), world.person("security")
    arrive(world, world.person("integration"))
    unused = world.api(reviewer)
    assert all(BANNER in pages.get(f"/s/acme/{page}/").text for page in ("sources", "diffs"))
    assert BANNER not in pages.get("/s/acme-sandbox/sources/").text
    assert invite(world.api())["request_id"] is None

    unused.get("/v1/users/me")
    assert BANNER not in pages.get("/s/acme/sources/").text
    world.api().post(f"/v1/users/{reviewer.id}/deactivate", WHY)
    assert invite(world.api(), email="other@example.com")["request_id"]
    assert Receipt.objects.filter(action="two_person_rule.started").count() == 1


def test_an_invitation_works_once_a_second_person_approves(ruled, outbox):
    asked = invite(ruled.first)
    assert asked["roles"][0]["request_id"] == asked["invitation"]["request_id"] == asked["request_id"]
    assert ruled.first.get(f"/v1/users/{asked['user_id']}").json()["roles"] == []
    assert use_link(asked["invitation"]["token"])[1].status_code == 409
    assert decide(ruled.first, asked).status_code == 403
    assert count_waiting_for(Person(ruled.reviewer)) == 1
    [told] = outbox().values()
    assert told.to == [ruled.reviewer.email] and "Security on the whole organisation" in told.body

    assert [one["request_id"] for one in ruled.second.get("/v1/requests").json()] == [asked["request_id"]]
    assert decide(ruled.second, asked).json()["status"] == "applied"
    assert decide(ruled.second, asked).status_code == 409
    assert "applied" in outbox()[ruled.admin.email].subject
    assert use_link(asked["invitation"]["token"])[1].status_code == 302
    decided = approve(arrive(ruled, newcomer()), edit(ruled.first, ruled.production, kept_days=60)).json()
    assert decided["decider_standing"]["approved_by"] == ruled.reviewer.email


@pytest.mark.parametrize("act", ["reject", "withdraw"])
def test_what_is_turned_down_never_works(ruled, act):
    api, source = ruled.first, ruled.new_source(space=ruled.production, audience="analyst")
    invited, link = invite(api), api.post(f"/v1/users/{ruled.person('integration').id}/invitation").json()
    key = api.post(f"/v1/sources/{source.id}/keys", {"scopes": ["admin"]}).json()
    for asked in (invited, link, key):
        assert decide(ruled.second if act == "reject" else api, asked, act).status_code == 200
    assert Person(newcomer()).roles_in(ruled.production) == set()
    assert {use_link(one["token"])[1].status_code for one in (link, invited["invitation"])} == {404}
    assert Api(key["secret"]).get("/v1/legal-holds").status_code == 401


def test_taking_away_is_immediate_and_only_what_is_new_waits(ruled):
    user, here = ruled.person("admin"), str(ruled.production.id)
    narrowed = set_roles(ruled.first, user, {"role": "integration", "space_id": here})
    assert "request_id" not in narrowed[0]

    wanted = {"role": "review"}, {"role": "security", "space_id": here}
    given, waiting = set_roles(ruled.first, user, *wanted)
    assert Person(user).roles_in(ruled.production) == {"review"}
    assert set_roles(ruled.first, user, given, waiting) == [given, waiting]
    set_roles(ruled.first, user, given, {"role": "admin", "space_id": str(ruled.space.id)})
    assert state_of(ruled.first, waiting)["status"] == "withdrawn"
    assert "admin" in Person(user).roles_in(ruled.space)


def test_an_invitation_outlives_a_change_of_its_roles(ruled):
    token = invite(ruled.first)["invitation"]["token"]
    decide(ruled.second, set_roles(ruled.first, newcomer(), {"role": "integration"})[0])
    assert use_link(token)[1].status_code == 302
    assert Person(newcomer()).roles_in(ruled.production) == {"integration"}


def test_resets_and_reactivation_change_nothing_until_approved(ruled):
    user, api = ruled.person("integration"), ruled.first
    Identity.objects.create(user=user, issuer="https://sso.example.test", subject="s1")
    link = api.post(f"/v1/users/{user.id}/invitation").json()
    reset = api.post(f"/v1/users/{user.id}/second-factor/reset", WHY).json()
    unlink = ruled.pages().post(f"/people/{user.id}/unlink-sso/", WHY)
    standing = api.get(f"/v1/users/{user.id}").json()
    assert standing["sso"] and standing["second_factor_confirmed_at"]
    assert use_link(link["token"])[1].status_code == 409

    for asked in (link, reset, {"request_id": unlink.url.split("/")[2]}):
        decide(ruled.second, asked)
    standing, old_token = api.get(f"/v1/users/{user.id}").json(), arrive(ruled, user)
    assert not standing["sso"] and not standing["second_factor_confirmed_at"]
    assert use_link(link["token"])[1].status_code == 302
    assert old_token.get("/v1/users/me").status_code == 401
    assert approve(api, edit(arrive(ruled, user), ruled.production, kept_days=60)).status_code == 403

    api.post(f"/v1/users/{user.id}/deactivate", WHY)
    back = api.post(f"/v1/users/{user.id}/reactivate", WHY).json()
    assert back["active"] is False
    decide(ruled.second, back)
    assert api.get(f"/v1/users/{user.id}").json()["active"] is True


def test_an_admin_key_and_its_rotation_wait(ruled):
    keys = f"/v1/sources/{ruled.new_source(space=ruled.production, audience='analyst').id}/keys"
    assert ruled.first.post(keys, {"scopes": ["analytics"]}).json()["request_id"] is None
    issued = ruled.first.post(keys, {"scopes": ["admin"]}).json()
    rotate = f"{keys}/{issued['key']['key_id']}/rotate"
    assert "second person" in Api(issued["secret"]).get("/v1/legal-holds").json()["detail"]
    assert ruled.first.post(rotate).status_code == 409
    decide(ruled.second, issued)
    assert Api(issued["secret"]).get("/v1/legal-holds").status_code == 200

    rotated = ruled.first.post(rotate).json()
    assert (rotated["key"]["status"], Api(rotated["secret"]).get("/v1/legal-holds").status_code) == (
        "pending",
        401,
    )
    ruled.first.post(f"{keys}/{rotated['key']['key_id']}/revoke", WHY)
    assert decide(ruled.second, rotated).status_code == 409


def test_a_request_lapses_with_its_authors_role(ruled):
    leaver = ruled.person("admin")
    asked = invite(arrive(ruled, leaver))
    ruled.first.post(f"/v1/users/{leaver.id}/deactivate", WHY)
    assert decide(ruled.second, asked).status_code == 409


def test_a_role_on_the_organisation_needs_every_ruled_space(ruled):
    other = create_project(name="Other", actor=operator()).spaces.get(slug="other")
    assert other.two_person_since is None
    theirs = arrive(ruled, ruled.person("security", space=other), other)
    asked = invite(ruled.first)
    assert decide(theirs, asked).json()["status"] == "pending"
    assert decide(theirs, asked).status_code == 403
    assert decide(ruled.second, asked).json()["status"] == "applied"
    assert (
        decide(
            theirs, invite(ruled.first, email="b@example.com", space_id=str(ruled.production.id))
        ).status_code
        == 404
    )

    use_link(asked["invitation"]["token"])
    assert create_project(name="Third", actor=operator()).spaces.get(slug="third").two_person_since


def test_72_hours_run_only_once_nobody_can_decide_and_are_announced(ruled, outbox):
    asked = invite(ruled.first)
    with later(days=5):
        apply_due()
        outbox()
        assert state_of(ruled.first, asked)["applies_at"] is None
        ruled.first.post(f"/v1/users/{ruled.reviewer.id}/deactivate", WHY)
        told = outbox()
        assert "without a second person" in told[ruled.reviewer.email].subject
        assert ruled.admin.email in told
    with later(days=5, hours=71):
        apply_due()
        assert state_of(ruled.first, asked)["status"] == "pending"
    with later(days=8, minutes=1):
        apply_due()
        assert use_link(asked["invitation"]["token"])[1].status_code == 302
        decided = approve(arrive(ruled, newcomer()), edit(ruled.first, ruled.production, kept_days=60))
        assert [one["applied_by"] for one in decided.json()["decider_standing"]["overrides"]] == ["time"]


def test_the_subject_cannot_decide_but_can_stop_the_clock(ruled):
    asked = ruled.first.post(f"/v1/users/{ruled.reviewer.id}/second-factor/reset", WHY).json()
    assert state_of(ruled.second, asked)["applies_at"]
    assert [decide(ruled.second, asked, act).status_code for act in ("approve", "reject")] == [403, 403]
    assert decide(ruled.first, asked, "object").status_code == 403
    assert decide(ruled.second, asked, "object").json()["applies_at"] is None
    with later(days=10):
        apply_due()
        assert state_of(ruled.second, asked)["status"] == "pending"


def test_the_operator_applies_at_once_and_later_decisions_show_the_receipt(ruled):
    asked = invite(ruled.first)
    assert asked["request_id"] in call_command("requests")
    with pytest.raises(CommandError, match="--reason"):
        call_command("requests", "apply", asked["request_id"])
    printed = call_command("requests", "apply", asked["request_id"], "--reason", "The reviewer is away")
    receipt = Receipt.objects.get(action="request.applied", actor_kind="operator")
    assert str(receipt.receipt_id) in printed

    # Passing the access on through an ordinary approval does not hide where it came from.
    decide(arrive(ruled, newcomer()), invite(ruled.first, email="next@example.com"))
    decided = approve(
        arrive(ruled, newcomer("next@example.com")), edit(ruled.first, ruled.production, kept_days=60)
    )
    assert str(receipt.receipt_id) in ruled.pages().get(page_of(decided, ruled.production)).text
    applied = Receipt.objects.get(chain_id=ruled.production.id, action="config.applied")
    assert applied.detail["override_receipts"] == str(receipt.receipt_id)


def test_accounts_and_links_from_before_the_rule_wait_for_confirmation(world):
    admin = arrive(world, world.admin)
    kept_link, integrator = (
        invite(admin, email="kept@example.com"),
        invite(admin, "integration", "i@example.com"),
    )
    use_link(integrator["invitation"]["token"])
    use_link(invite(admin)["invitation"]["token"])
    reviewer, proposer = arrive(world, newcomer()), arrive(world, newcomer("i@example.com"))
    assert use_link(kept_link["invitation"]["token"])[1].status_code == 409
    early = edit(proposer, world.production, kept_days=60)
    assert approve(admin, early).status_code == 403

    waiting = reviewer.get("/v1/requests", status="pending").json()
    assert sorted(one["email"] for one in waiting) == ["i@example.com", "kept@example.com"]
    for asked in waiting:
        assert (decide(admin, asked).status_code, decide(reviewer, asked).status_code) == (403, 200)
    assert use_link(kept_link["invitation"]["token"])[1].status_code == 302
    assert approve(admin, early).status_code == 403
    assert approve(admin, edit(proposer, world.production, kept_days=61)).status_code == 200


def test_a_rejected_confirmation_is_not_asked_again_and_the_tie_stays(world):
    admin = arrive(world, world.admin)
    use_link(invite(admin, "integration")["invitation"]["token"])
    reviewer = arrive(world, world.person("security"))
    decide(reviewer, reviewer.get("/v1/requests").json()[0], "reject")
    with later(days=10):
        apply_due()
        assert reviewer.get("/v1/requests", status="pending").json() == []
        assert (
            approve(admin, edit(arrive(world, newcomer()), world.production, kept_days=60)).status_code == 403
        )


def test_a_reset_link_from_before_a_promotion_dies_with_it(ruled):
    user = ruled.person("review")
    link = ruled.first.post(f"/v1/users/{user.id}/invitation").json()
    assert link["request_id"] is None
    decide(ruled.second, set_roles(ruled.first, user, {"role": "security"})[0])
    assert use_link(link["token"])[1].status_code == 404


def test_a_role_from_the_provider_ends_a_password_that_an_admin_could_have_set(ruled, provider_settings):
    session, _answer = use_link(invite(ruled.first, "review")["invitation"]["token"])
    token = arrive(ruled, newcomer())
    user = sso.admit(sso.Claims("s1", "new@example.com", True, ["appsec"], None))
    assert not user.has_usable_password()
    assert token.get("/v1/users/me").status_code == 401
    assert session.get("/account/2fa/totp/").url.startswith("/account/login/")
    assert approve(arrive(ruled, user), edit(ruled.first, ruled.production, kept_days=60)).status_code == 200


@pytest.mark.parametrize("is_invited", [True, False])
def test_an_admins_own_account_at_the_provider_is_not_a_second_person(world, provider_settings, is_invited):
    admin = arrive(world, world.admin)
    if is_invited:
        invite(admin, "integration")
    own = sso.admit(sso.Claims("s1", "new@example.com", True, ["staff"], None))
    set_roles(admin, own, {"role": "integration"})
    reviewer = arrive(world, world.person("security"))
    assert approve(admin, edit(arrive(world, own), world.production, kept_days=60)).status_code == 403
    assert [one["kind"] for one in reviewer.get("/v1/requests").json()] == ["confirmation"]


@pytest.mark.parametrize("detour", ["unlinked", "another project first"])
def test_no_detour_makes_that_account_a_second_person(world, provider_settings, detour):
    admin, claims = arrive(world, world.admin), sso.Claims("s1", "new@example.com", True, ["staff"], None)
    own, roles = sso.admit(claims), [{"role": "integration", "space_id": str(world.production.id)}]
    if detour == "unlinked":
        sso.unlink(own, reason="Moved", actor=Person(world.admin).actor)
    else:
        other = create_project(name="Other", actor=operator()).spaces.get(slug="other")
        set_roles(admin, own, {"role": "integration", "space_id": str(other.id)})
    set_roles(admin, own, *roles)
    arrive(world, world.person("security"))
    with later(days=8):
        proposer = arrive(world, sso.admit(claims))
        assert approve(admin, edit(proposer, world.production, kept_days=60)).status_code == 403


def test_an_account_stays_tied_to_whoever_could_have_held_its_inviter(ruled, provider_settings):
    """The admin holds a colleague's account for a while, and invites with it."""
    use_link(invite(ruled.first, "review", "boss@example.com")["invitation"]["token"])
    boss = newcomer("boss@example.com")
    sso.follow_groups([boss], ["it"], actor=operator())
    use_link(invite(arrive(ruled, boss), "review")["invitation"]["token"])
    sso.follow_groups([newcomer()], ["appsec"], actor=operator())
    sso.admit(sso.Claims("s1", boss.email, True, ["it"], None))
    diff = edit(ruled.first, ruled.production, kept_days=60)
    assert approve(arrive(ruled, newcomer()), diff).status_code == 403
    assert approve(arrive(ruled, boss), diff).status_code == 200


def test_whoever_used_an_approved_link_is_out_once_its_owner_comes_by_the_provider(ruled, provider_settings):
    asked = invite(ruled.first)
    decide(ruled.second, asked)
    use_link(asked["invitation"]["token"])
    kept = arrive(ruled, newcomer())
    assert not sso.admit(sso.Claims("s1", "new@example.com", True, [], None)).has_usable_password()
    assert kept.get("/v1/users/me").status_code == 401


def test_the_owner_hears_that_an_approved_link_was_used_and_recovery_ends_its_tokens(ruled, outbox):
    asked = invite(ruled.first)
    decide(ruled.second, asked)
    outbox()
    use_link(asked["invitation"]["token"])
    [told] = outbox().values()
    assert told.to == ["new@example.com"] and f"{ruled.admin.email} was shown" in told.body
    kept = arrive(ruled, newcomer())
    use_link(invitations.invite_again(newcomer(), actor=operator()).token)
    assert kept.get("/v1/users/me").status_code == 401


def test_before_the_rule_an_admin_approves_for_the_integrator_whom_they_invited(world):
    admin = arrive(world, world.admin)
    use_link(invite(admin, "integration")["invitation"]["token"])
    proposer = arrive(world, newcomer())
    assert approve(admin, edit(proposer, world.production, kept_days=60)).status_code == 200
    admin.post(f"/v1/users/{newcomer().id}/second-factor/reset", WHY)
    assert approve(admin, edit(proposer, world.production, kept_days=61)).status_code == 403


def test_an_upgrade_starts_the_rule_and_holds_the_links_that_are_open(world):
    admin = arrive(world, world.admin)
    open_link, colleague = invite(admin), invite(admin, email="colleague@example.com")
    world.api(newcomer("colleague@example.com"))
    newcomer("colleague@example.com").invitations.all().delete()
    Tie.objects.all().delete()
    PersonalToken.objects.update(last_used_at=None, use_noted_since=world.admin.created_at)
    import_module("apps.access.migrations.0006_rule_for_existing_people").start_the_rule(apps, None)

    assert [space.slug for space in Space.objects.exclude(two_person_since=None)] == ["acme"]
    apply_due()
    assert [str(one.subject_id) for one in AccessRequest.objects.all()] == [open_link["user_id"]]
    assert use_link(open_link["invitation"]["token"])[1].status_code == 409
    reviewer = arrive(world, User.objects.get(id=colleague["user_id"]))
    assert approve(reviewer, edit(admin, world.production, kept_days=60)).status_code == 200
