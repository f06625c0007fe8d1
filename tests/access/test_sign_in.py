import re

import pyotp
import pytest
from django.contrib.sessions.models import Session
from django.core import signing
from django.test import Client

from apps.access.gate import Person
from apps.access.services.invitations import first_admin_link
from apps.access.services.people import reset_second_factor
from apps.audit.actors import operator
from tests.support.sign_in import give_code, give_password, history_of, is_signed_in, later, use_link
from tests.support.world import PASSWORD, TOTP_SECRET, World

THROTTLED = "Too many failed login attempts"


def test_a_password_alone_is_not_enough(world):
    client, answer = give_password(world.admin)
    assert answer.url == "/account/2fa/authenticate/"
    assert client.post("/account/2fa/authenticate/").status_code == 200
    assert not is_signed_in(client)


def test_a_code_works_once(world):
    code = pyotp.TOTP(TOTP_SECRET).now()
    assert [give_code(give_password(world.admin)[0], code).status_code for _ in range(2)] == [302, 200]


def test_wrong_passwords_lock_the_account_for_a_while_from_any_address(world):
    for attempt in range(5):
        assert THROTTLED not in give_password(world.admin, "wrong", REMOTE_ADDR=f"192.0.2.{attempt}")[1].text
    assert THROTTLED in give_password(world.admin, REMOTE_ADDR="192.0.2.99")[1].text
    with later(minutes=6):
        assert is_signed_in(world.pages())


def test_wrong_codes_are_throttled_and_the_password_does_not_start_the_count_again(world):
    for attempt in range(5):
        client, _ = give_password(world.admin)
        assert THROTTLED not in give_code(client, "not a code", REMOTE_ADDR=f"192.0.2.{attempt}").text
    client, _ = give_password(world.admin)
    assert THROTTLED in give_code(client).text
    assert not is_signed_in(client)


def test_patient_guessing_of_codes_runs_into_the_longer_limit(world):
    for round_number in range(7):
        with later(minutes=6 * round_number):
            client, _ = give_password(world.admin)
            answers = [THROTTLED in give_code(client, "not a code").text for _ in range(5)]
        assert answers == [round_number == 6] * 5


@pytest.mark.parametrize("proxies", [0, 1])
def test_one_address_is_throttled_across_accounts(world, settings, proxies):
    settings.ALLAUTH_TRUSTED_PROXY_COUNT = proxies
    for attempt in range(10):
        guess = {"login": f"guess{attempt}@example.com", "password": "wrong"}
        Client().post("/account/login/", guess, HTTP_X_FORWARDED_FOR="192.0.2.1")
    assert THROTTLED in give_password(world.admin, HTTP_X_FORWARDED_FOR="192.0.2.1")[1].text
    # The header is believed only behind a declared proxy.
    assert (THROTTLED in give_password(world.admin, HTTP_X_FORWARDED_FOR="192.0.2.2")[1].text) == (
        not proxies
    )


def test_enrolment_shows_recovery_codes_once_and_each_works_once(world, django_capture_on_commit_callbacks):
    user = world.person("review")
    reset_second_factor(user, reason="Test set-up", actor=operator())
    client, _ = give_password(user)
    secret = client.get("/account/2fa/totp/").context["form"].secret
    with django_capture_on_commit_callbacks(execute=True):
        shown = client.post("/account/2fa/totp/", {"code": pyotp.TOTP(secret).now()}, follow=True)
    code = shown.context["unused_codes"][0]
    assert code in shown.text
    assert code not in client.get("/account/2fa/recovery-codes/").text
    assert code not in client.get("/account/2fa/recovery-codes/download/").text
    assert secret not in repr(list(user.authenticator_set.values()))

    assert [give_code(give_password(user)[0], code).status_code for _ in range(2)] == [302, 200]
    assert history_of(user)[-2:] == ["second_factor_added", "recovery_code_used"]
    assert "9 codes left" in client.get("/account/").text


def test_changing_ones_password_ends_other_sessions_and_open_links(world):
    here = world.pages()
    link = world.api().post(f"/v1/users/{world.admin.id}/invitation").json()["token"]
    with later(minutes=2):
        elsewhere = world.pages()
    new = "another long pass phrase"
    answer = here.post("/account/password/", {"oldpassword": PASSWORD, "password1": new, "password2": new})
    assert answer.url == "/account/"
    assert (is_signed_in(here), is_signed_in(elsewhere)) == (True, False)
    assert use_link(link)[1].status_code == 404
    assert history_of(world.admin)[-1] == "password_changed"


def test_an_old_sign_in_is_asked_again_and_the_request_then_goes_through(world):
    user, pages = world.person("review"), world.pages()
    with later(minutes=6):
        asked = pages.post(f"/people/{user.id}/roles/?from=list", {"roles": "security:", "reason": "canary"})
        assert asked.url.startswith("/account/reauthenticate/")
        assert pages.post(asked.url, {"password": "wrong"}).status_code == 200
        assert Person(user).roles_in(None) == {"review"}

        class Bytes:
            loads = staticmethod(bytes)

        stored = Session.objects.get().session_data
        assert b"canary" not in signing.loads(stored, salt=pages.session.key_salt, serializer=Bytes)
        pages.post(asked.url, {"password": PASSWORD})
    assert Person(user).roles_in(None) == {"security"}


def test_everything_that_opens_access_asks_again_and_cutting_it_does_not(world):
    user, pages = world.person("review"), world.pages()
    keys = f"/s/acme-sandbox/sources/{world.source.id}/keys"
    key = f"{keys}/{world.source.keys.get().id}"
    reason = {"reason": "A good reason"}
    opening = {
        f"{keys}/new/": {"scopes": "track"},
        f"{key}/rotate/": {"grace_seconds": 0},
        "/account/tokens/": {"label": "x", "space": world.space.id, "days": 1},
        "/people/": {"email": "new@example.com", "role": "admin"},
        f"/people/{user.id}/link/": {},
        f"/people/{user.id}/reset-second-factor/": reason,
        f"/people/{user.id}/reactivate/": reason,
    }
    with later(minutes=6):
        for path, typed in opening.items():
            assert pages.post(path, typed).url.startswith("/account/reauthenticate/"), path
        for path in (f"{key}/revoke/", f"/people/{user.id}/deactivate/"):
            assert "reauthenticate" not in pages.post(path, reason).url, path


def test_first_admin_link_dies_once_anybody_exists(db):
    link = first_admin_link()
    World()
    assert Client().get(link.path).status_code == 404


def test_admin_site_is_read_only_and_hides_secrets(world):
    world.api()
    pages, key = world.pages(), world.source.keys.get()
    tables = set(re.findall(r'href="(/admin/\w+/\w+/)"', pages.get("/admin/").text))
    assert len(tables) == 10
    shown = ""
    for table in tables:
        listing = pages.get(table)
        assert listing.status_code == 200, table
        for row in re.findall(r'href="([^"]+/change/)"', listing.text)[:2]:
            shown += listing.text + pages.get(row).text
            assert pages.post(row).status_code == 405
        assert pages.get(f"{table}add/").status_code == 403
    assert key.id in shown
    for secret in (world.admin.password, key.fingerprint, world.admin.tokens.get().fingerprint):
        assert secret not in shown
    assert pages.get("/admin/access/user/", {"password__startswith": "m"}).status_code == 400
    assert pages.get("/admin/spaces/source/", {"space__id__exact": world.space.id}).status_code == 200
    assert Client().post("/admin/login/").url.startswith("/account/login/")


def test_admin_site_refuses_a_nul(world):
    pages = world.pages()
    assert pages.get("/admin/access/accesschange/", {"kind": "\0"}).status_code == 404
    assert pages.get("/admin/spaces/key/%00/change/").status_code == 404
