"""Single sign-on against an OpenID Connect provider on loopback."""

import socket
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from django.core.exceptions import ImproperlyConfigured
from django.test import Client

from apps.access.gate import Person
from apps.access.models import Identity, User
from apps.access.services.people import deactivate
from apps.access.services.sso import read_claims
from apps.audit.actors import operator
from apps.core.errors import Forbidden
from niadra_console.sign_in_environment import single_sign_on
from tests.support.openid_provider import CLIENT_ID, CLIENT_SECRET, openid_provider
from tests.support.sign_in import apply_requests, give_password, history_of, is_signed_in, later, use_link

# Most of these are about what the provider answers. The rest are marked to run on both databases.
pytestmark = pytest.mark.one_database

ROLES = '{"appsec": ["security"], "bots": ["integration:acme-sandbox", "review:gone"], "it": ["admin"]}'


class Provider:
    def __init__(self, server):
        self.server, self.url, self.people = server, server.url, server.people

    def knows(self, subject="s1", email="reviewer@example.com", **claims):
        claims = {"email": email, "email_verified": True, "groups": ["appsec"], **claims}
        self.people[subject] = claims

    def answer(self, authorize_url, subject="s1"):
        assert authorize_url.startswith(self.url)
        return httpx.post(authorize_url, data={"sub": subject}).headers["Location"]

    def sign_in(self, subject="s1", next_url="", **claims):
        self.knows(subject, **claims)
        client = Client(headers={"Host": "localhost"})
        return client, client.get(self.answer(client.post("/account/sso/", {"next": next_url}).url, subject))


def configure(monkeypatch, issuer, **more):
    variables = {
        "ISSUER": issuer,
        "CLIENT_ID": CLIENT_ID,
        "CLIENT_SECRET": CLIENT_SECRET,
        "ROLES": ROLES,
        **more,
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"NIADRA_OIDC_{name}", value)
    return single_sign_on()


@pytest.fixture
def provider(world, settings, monkeypatch):
    with openid_provider() as server:
        settings.SSO = configure(monkeypatch, server.url, NAME="Acme ID")
        yield Provider(server)


def reviewer():
    return User.objects.get(email="reviewer@example.com")


@pytest.mark.database
def test_a_new_person_joins_with_the_roles_of_their_groups_and_no_authenticator(world, provider):
    assert "Continue with Acme ID" in Client().get("/account/login/").text
    client, answer = provider.sign_in(groups=["appsec", "bots", "canteen"], next_url="/people/")
    assert answer.url == "/people/"
    assert client.get("/people/").status_code == 200
    assert client.get("/account/password/", follow=True).status_code == 200
    person = Person(reviewer())
    assert (person.roles_in(None), person.roles_in(world.space)) == (
        {"security"},
        {"security", "integration"},
    )
    assert history_of(reviewer()) == ["sso_person_created", "sso_roles_synced"]
    assert world.api().get(f"/v1/users/{reviewer().id}").json()["sso"] is True


def test_the_trip_uses_pkce_and_returns_only_to_this_site(provider):
    assert "code_challenge" in parse_qs(urlsplit(Client().post("/account/sso/").url).query)
    assert provider.sign_in(next_url="https://elsewhere.example/")[1].url == "/"


def test_an_answer_works_only_in_the_browser_that_asked(provider):
    provider.knows()
    callback = provider.answer(Client(headers={"Host": "localhost"}).post("/account/sso/").url)
    other = Client(headers={"Host": "localhost"})
    assert other.get(callback).status_code == 401
    assert not is_signed_in(other)


@pytest.mark.parametrize("wrong", [{"iss": "another-issuer"}, {"aud": "another-client"}, {"exp": 1}])
def test_an_id_token_that_is_not_for_this_console_now_is_refused(provider, wrong):
    client, answer = provider.sign_in(**wrong)
    assert (answer.status_code, is_signed_in(client)) == (401, False)


def test_someone_with_no_mapped_group_is_not_created(provider):
    assert provider.sign_in(groups=["canteen"])[1].status_code == 403
    assert not User.objects.filter(email="reviewer@example.com").exists()


@pytest.mark.database
def test_roles_follow_groups_and_those_from_an_admin_stay(world, provider):
    user = world.person("review")
    provider.sign_in(email=user.email, groups=["appsec"])
    assert Person(user).roles_in(None) == {"review", "security"}
    provider.sign_in(email=user.email, groups=[])
    assert Person(user).roles_in(None) == {"review"}


@pytest.mark.database
def test_losing_every_group_takes_the_roles_from_old_sessions_and_tokens(world, provider):
    session, _ = provider.sign_in()
    token = world.api(reviewer())
    assert provider.sign_in(groups=[])[1].status_code == 403
    assert (session.get("/people/").status_code, token.get("/v1/users").status_code) == (403, 404)


@pytest.mark.database
def test_groups_never_remove_the_last_admin(world, provider):
    provider.sign_in(groups=["it"])
    deactivate(world.admin, reason="Left", actor=operator())
    provider.sign_in(groups=[])
    assert Person(reviewer()).roles_in(None) == {"admin"}


@pytest.mark.parametrize("admits_unverified", [False, True])
@pytest.mark.parametrize("verified", [False, "false", None])
def test_an_unverified_address_never_reaches_an_existing_account(
    world, provider, settings, verified, admits_unverified
):
    settings.SSO = replace(settings.SSO, admits_unverified=admits_unverified)
    client, answer = provider.sign_in(email=world.admin.email.upper(), email_verified=verified)
    assert (answer.status_code, is_signed_in(client), Identity.objects.count()) == (403, False, 0)
    assert is_signed_in(provider.sign_in("s2", email_verified=verified)[0]) == (
        admits_unverified and verified is None
    )


@pytest.mark.database
def test_the_subject_and_not_the_address_is_who_someone_is(world, provider):
    provider.sign_in()
    assert provider.sign_in("s2")[1].status_code == 403
    client, _ = provider.sign_in(email=world.admin.email)
    assert client.get("/account/").context["user"] == reviewer()

    world.pages().post(f"/people/{reviewer().id}/unlink-sso/", {"reason": "Account made again"})
    apply_requests()
    assert not is_signed_in(client)
    assert is_signed_in(provider.sign_in("s2")[0])


def test_only_the_sso_session_is_exempt_from_the_second_factor(world, provider):
    invited = world.api().post("/v1/users", {"email": "reviewer@example.com", "roles": [{"role": "review"}]})
    assert is_signed_in(provider.sign_in()[0])
    assert use_link(invited.json()["invitation"]["token"])[1].status_code == 404

    link = world.api().post(f"/v1/users/{reviewer().id}/invitation").json()
    apply_requests()
    use_link(link["token"], "a long enough phrase")
    assert give_password(reviewer(), "a long enough phrase")[0].get("/").url == "/account/2fa/totp/"
    assert is_signed_in(provider.sign_in(email=world.admin.email, subject="s9")[0])


def test_someone_whose_password_an_admin_could_have_set_is_told_once_that_it_is_gone(world, provider):
    for approver in (world.admin, world.person("security")):
        world.api(approver).get("/v1/roles")
    invited = world.api().post("/v1/users", {"email": "reviewer@example.com", "roles": [{"role": "review"}]})
    use_link(invited.json()["invitation"]["token"])
    told = ["If you did not set it" in provider.sign_in()[0].get("/people/").text for _ in range(2)]
    assert told == [True, False]


def test_a_deactivated_person_stays_out(provider):
    session, _ = provider.sign_in()
    deactivate(reviewer(), reason="Left", actor=operator())
    assert not is_signed_in(session)
    assert provider.sign_in()[1].status_code == 403


def test_an_sso_session_confirms_at_the_provider_and_its_request_goes_through(world, provider):
    client, _ = provider.sign_in()
    provider.knows("s2", "other@example.com")
    with later(minutes=6):
        asked = client.post("/account/tokens/", {"label": "Laptop", "space": world.space.id, "days": 1})
        assert asked.url.startswith("/account/sso/confirm/")
        assert "Continue with Acme ID" in client.get(asked.url).text
        trip = client.post(asked.url).url
        assert parse_qs(urlsplit(trip).query)["prompt"] == ["login"]
        assert client.get(provider.answer(trip, "s2")).status_code == 403

        provider.knows(auth_time=1)
        assert client.get(provider.answer(client.post(asked.url).url)).status_code == 403
        assert not reviewer().tokens.exists()

        provider.knows()
        assert "nia_pt_" in client.get(provider.answer(client.post(asked.url).url)).text


def test_claims_of_two_people_are_refused_and_verification_is_not_borrowed(provider):
    with pytest.raises(Forbidden):
        read_claims({"sub": "a"}, {"sub": "b"})
    verified = {"sub": "a", "email": "a@example.com", "email_verified": True}
    assert read_claims(verified, {"sub": "a", "email": "b@example.com"}).email == "a@example.com"
    assert not read_claims(
        {"sub": "a", "email_verified": True}, {"sub": "a", "email": "b@example.com"}
    ).email_verified


def test_a_provider_that_is_down_is_named(db, settings, monkeypatch):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        settings.SSO = configure(monkeypatch, f"http://127.0.0.1:{not_listening.getsockname()[1]}")
        answer = Client().post("/account/sso/")
    assert (answer.status_code, "did not answer" in answer.text) == (503, True)


def test_without_a_provider_there_is_no_way_in(db):
    assert "Continue with" not in Client().get("/account/login/").text
    assert {
        Client().post("/account/sso/").status_code,
        Client().get("/account/sso/callback/").status_code,
    } == {404}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ISSUER", "http://id.example.com"),
        ("CLIENT_SECRET", ""),
        ("ROLES", "a=b"),
        ("ROLES", '{"a": ["vendor"]}'),
    ],
)
def test_bad_settings_are_refused_by_name(monkeypatch, name, value):
    with pytest.raises(ImproperlyConfigured, match=f"NIADRA_OIDC_{name}"):
        configure(monkeypatch, "https://id.example.com", **{name: value})


def test_entra_links_an_account_by_its_verified_domain(world, provider):
    user = world.person("review")
    assert provider.sign_in(email=user.email, email_verified=None, xms_edov=False)[1].status_code == 403
    provider.sign_in(email=user.email, email_verified=None, xms_edov=True)
    assert Identity.objects.get().user == user


def test_groups_that_were_too_many_to_send_leave_the_roles_alone(world, provider, caplog):
    too_many = {"groups": None, "_claim_names": {"groups": "src1"}}
    assert "you have too many" in provider.sign_in(**too_many)[1].text
    provider.sign_in()
    assert is_signed_in(provider.sign_in(**too_many)[0])
    assert Person(reviewer()).roles_in(None) == {"security"}
    assert "left a person's groups out" in caplog.text


def test_a_wrong_secret_and_an_empty_discovery_document_are_named_in_the_log(
    world, provider, settings, caplog
):
    settings.SSO = replace(settings.SSO, client_secret="not the secret")
    assert provider.sign_in()[1].status_code == 401
    assert "invalid_client" in caplog.text
    provider.server.discovery = {}
    assert Client().post("/account/sso/").status_code == 503
    assert "has no 'token_endpoint'" in caplog.text
