import re

import pytest
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from apps.access.gate import Person
from apps.access.models import User
from apps.audit.models import Receipt
from tests.support.records import CARD
from tests.support.sign_in import give_code, give_password, history_of, is_signed_in, later, use_link
from tests.support.world import PASSWORD, Api

REASON = {"reason": "Left the company"}


def invite(api, email="new@example.com", role="security"):
    return api.post("/v1/users", {"email": email, "roles": [{"role": role}]}).json()


def set_roles(api, user, *roles):
    return api.request("PUT", f"/v1/users/{user.id}/roles", {"roles": roles})


def test_invitation_works_once_and_leads_only_to_enrolment(world):
    token = invite(world.api(), " New@Example.com ")["invitation"]["token"]
    client, _ = use_link(token)
    assert client.get("/people/").url == "/account/2fa/totp/"
    assert client.get("/admin/").url == "/account/2fa/totp/"
    assert use_link(token)[1].status_code == 404
    assert history_of(User.objects.get(email="new@example.com")) == ["invited", "invitation_accepted"]


def test_invitation_expires(world):
    token = invite(world.api())["invitation"]["token"]
    with later(days=7, minutes=1):
        assert use_link(token)[1].status_code == 404
        assert "needs a new link" in world.pages().get("/people/").text


@pytest.mark.parametrize("password", ["short", "password12345", "someone.else@example.com"])
def test_weak_password_is_refused_and_the_link_stays_usable(world, password):
    token = invite(world.api(), "someone.else@example.com")["invitation"]["token"]
    assert use_link(token, password)[1].context["form"].errors.keys() == {"password"}
    assert use_link(token)[1].status_code == 302


def test_nobody_sets_anothers_password(world):
    body = {"email": "new@example.com", "roles": [{"role": "review"}], "password": PASSWORD}
    assert world.api().post("/v1/users", body).json()["detail"] == "body.password: unknown field"


def test_password_link_ends_sessions_and_still_asks_for_the_code(world):
    user, admin = world.person("review"), world.api()
    session = world.pages(user)
    older, link = (admin.post(f"/v1/users/{user.id}/invitation").json()["token"] for _ in range(2))
    assert is_signed_in(session)
    assert use_link(older)[1].status_code == 404

    client, answer = use_link(link)
    assert answer.url == "/account/2fa/authenticate/"
    assert not is_signed_in(client)
    assert not is_signed_in(session)
    assert give_password(user)[1].status_code == 200


def test_second_factor_reset_ends_sessions_and_asks_for_a_new_one(world):
    user = world.person("review")
    session = world.pages(user)
    reset = world.api().post(f"/v1/users/{user.id}/second-factor/reset", {"reason": "Lost phone"}).json()
    assert reset["reset_by"] == str(world.admin.id)
    assert session.get("/account/2fa/totp/").url.startswith("/account/login/")
    assert give_password(user)[0].get("/").url == "/account/2fa/totp/"


def test_deactivation_ends_everything_and_reactivation_brings_none_of_it_back(world):
    user, admin = world.person("review"), world.api()
    session, token = world.pages(user), world.api(user)
    idle_cookie = session.cookies["sessionid"].value
    waiting_for_code, _ = give_password(user)
    link = admin.post(f"/v1/users/{user.id}/invitation").json()["token"]

    assert admin.post(f"/v1/users/{user.id}/deactivate", REASON).json()["active"] is False
    assert not is_signed_in(session)
    assert token.get("/v1/users/me").status_code == 401
    assert give_password(user)[1].url == "/account/inactive/"
    assert admin.post(f"/v1/users/{user.id}/deactivate", REASON).status_code == 409
    assert admin.post(f"/v1/users/{user.id}/invitation").status_code == 409

    back = admin.post(f"/v1/users/{user.id}/reactivate", REASON).json()
    assert (back["active"], back["roles"][0]["role"]) == (True, "review")
    assert admin.post(f"/v1/users/{user.id}/reactivate", REASON).status_code == 409
    session.cookies["sessionid"] = idle_cookie
    assert not is_signed_in(session)
    assert token.get("/v1/users/me").status_code == 401
    assert use_link(link)[1].status_code == 404
    with later(minutes=2):
        give_code(waiting_for_code)
        assert not is_signed_in(waiting_for_code)
        assert is_signed_in(world.pages(user))


@pytest.mark.parametrize("ending", ["deactivated", "demoted"])
def test_links_that_a_former_admin_was_shown_stop_working(world, ending):
    leaver = world.person("admin")
    theirs = invite(world.api(leaver), role="review")["invitation"]["token"]
    others = invite(world.api(), "other@example.com", "review")["invitation"]["token"]
    if ending == "deactivated":
        world.api().post(f"/v1/users/{leaver.id}/deactivate", REASON)
    else:
        set_roles(world.api(), leaver, {"role": "review"})
    assert (use_link(theirs)[1].status_code, use_link(others)[1].status_code) == (404, 302)


def test_the_last_admin_stays(world):
    admin = world.api()
    world.person("admin", space=world.space)
    assert admin.post(f"/v1/users/{world.admin.id}/deactivate", REASON).status_code == 409
    assert set_roles(admin, world.admin, {"role": "security"}).status_code == 409
    page = world.pages().post(f"/people/{world.admin.id}/roles/", {"roles": "security:"})
    assert "no active admin left" in page.text
    assert Person(world.admin).roles_in(None) == {"admin"}


def test_role_changes_hold_from_the_next_request(world):
    user = world.person("integration")
    token = world.api(user)
    assert token.get("/v1/sources").status_code == 200
    set_roles(world.api(), user, {"role": "review", "space_id": str(world.space.id)})
    assert token.get("/v1/sources").status_code == 403


def test_role_grid_saves_places_and_vendor_sources(world):
    user, pages = world.person("review"), world.pages()
    path, other = f"/people/{user.id}/roles/", world.new_source("Hidden agent")
    assert re.search(r'value="review:"[^>]* checked', pages.get(path).text)
    assert "at least one role" in pages.post(path, {}).text

    pages.post(
        path, {"roles": f"security:{world.production.id}", "sources": world.source.id, "reason": "Moved"}
    )
    person = Person(user)
    assert (person.roles_in(world.production), person.roles_in(world.space)) == ({"security"}, {"vendor"})
    shown = pages.get(f"/people/{user.id}/").text
    assert "<ins>+ Vendor: WhatsApp agent (Acme · Sandbox)</ins>" in shown
    assert "<del>− Review</del>" in shown

    vendor = world.pages(user)
    assert "Hidden agent" not in vendor.get("/s/acme-sandbox/sources/").text
    assert vendor.get(f"/s/acme-sandbox/sources/{other.id}/").status_code == 404
    assert world.api(user).get(f"/v1/sources/{other.id}").status_code == 404
    assert world.source.keys.get().id not in vendor.get(f"/s/acme-sandbox/sources/{world.source.id}/").text


def test_only_an_admin_invites_from_the_page(world):
    typed = {"email": "partner@example.com", "role": "vendor"}
    assert (
        world.pages(world.person("security")).post("/people/", typed | {"role": "admin"}).status_code == 403
    )
    pages = world.pages()
    assert "Choose the sources" in pages.post("/people/", typed).text
    link = re.search(r"/invitation/(\w+)", pages.post("/people/", typed | {"sources": world.source.id}).text)
    assert use_link(link[1])[1].status_code == 302
    assert "already has this" in pages.post("/people/", typed | {"role": "review"}).text


def test_history_is_newest_first_masked_and_matched_by_receipts(world):
    user, admin = world.person("review"), world.api()
    set_roles(admin, user, {"role": "analysis"})
    admin.post(f"/v1/users/{user.id}/deactivate", {"reason": f"Asked for card {CARD}"})
    first = admin.get(f"/v1/users/{user.id}/history", limit=2)
    deactivated, changed = first.json()
    assert (deactivated["kind"], deactivated["actor_id"]) == ("deactivated", str(world.admin.id))
    assert CARD not in deactivated["reason"]
    assert [binding["role"] for binding in changed["detail"]["before"]] == ["review"]
    assert [row["kind"] for row in admin.client.get(first["Link"][1:].partition(">")[0]).json()] == [
        "invited"
    ]
    receipts = Receipt.objects.filter(target=f"person:{user.id}").order_by("seq")
    assert [receipt.action for receipt in receipts] == [f"person.{kind}" for kind in history_of(user)]


def test_personal_token_from_the_page_to_its_revocation(world):
    user = world.person("integration", space=world.space)
    pages = world.pages(user)
    typed = {"label": "Laptop", "space": world.space.id, "days": 7}
    assert "nia_pt_" not in pages.post("/account/tokens/", typed | {"space": world.production.id}).text
    api = Api(re.search(r"nia_pt_\w+", pages.post("/account/tokens/", typed).text)[0])
    assert "nia_pt_" not in pages.get("/account/tokens/").text
    [token] = api.get("/v1/users/me/tokens").json()
    with later(days=8):
        assert api.get("/v1/users/me").status_code == 401

    assert world.pages().post(f"/account/tokens/{token['token_id']}/revoke/").status_code == 404
    assert world.api().post(f"/v1/users/me/tokens/{token['token_id']}/revoke").status_code == 404
    pages.post(f"/account/tokens/{token['token_id']}/revoke/")
    assert api.get("/v1/users/me").status_code == 401


def test_signing_out_everywhere(world):
    user = world.person("review")
    session, token = world.pages(user), world.api(user)
    assert "sessions and tokens have ended" in session.post("/account/sign-out-everywhere/", follow=True).text
    assert not is_signed_in(session)
    assert token.get("/v1/users/me").status_code == 401


def test_operator_recovers_a_lone_admin(world):
    link = call_command("recover", world.admin.email, "--second-factor")
    client, _ = use_link(link.rpartition("/")[2])
    assert client.get("/").url == "/account/2fa/totp/"


def test_people_page_searches_and_its_queries_do_not_grow(world):
    pages = world.pages()

    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert pages.get("/people/").status_code == 200
        return len(captured)

    world.person("vendor", sources=[world.source])
    before = queries()
    for _ in range(5):
        world.person("vendor", sources=[world.new_source()])
    assert queries() == before
    assert len(pages.get("/people/", {"q": "VENDOR\0"}).context["rows"]) == 6


def test_language_switch_remembers_the_choice(db):
    answer = Client().post("/account/language/", {"language": "en", "next": "https://elsewhere.example/"})
    assert (answer.url, answer.cookies["django_language"].value) == ("/", "en")
