"""SCIM as the RFCs have it, and who may speak it."""

import subprocess
import sys

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections
from django.test import Client

from apps.access.bindings import Binding
from apps.access.models import User
from apps.access.rules import Role
from apps.access.services.invitations import accept, first_admin_link
from apps.access.services.people import add_service_account
from apps.audit.actors import operator
from niadra_console.sign_in_environment import scim_tokens
from tests.scim.conftest import TOKEN, Directory


@pytest.mark.one_database
def test_scim2_tester_finds_no_fault(directory, request):
    from scim2_client.engines.wsgi import WSGISCIMClient
    from scim2_tester import check_server

    # As Django's own test client does, so that the test's transaction outlives each request.
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
        request.addfinalizer(lambda signal=signal: signal.connect(close_old_connections))
    client = WSGISCIMClient(WSGIHandler(), "http://localhost/scim/v2", {"Authorization": f"Bearer {TOKEN}"})
    results = check_server(client, seed=1)
    passed = [one for one in results if one.status.name in ("SUCCESS", "COMPLIANT", "ACCEPTABLE")]
    others = [(one.status.name, one.title, one.reason) for one in results if one not in passed]
    assert others == []
    assert len(passed) > 100


def test_only_the_operators_token_is_let_in(world, directory, settings):
    for sent in (
        "",
        "Bearer ",
        f"Basic {TOKEN}",
        f"Bearer {TOKEN}x",
        f"Bearer {world.api().credential}",
        "Bearer é",
    ):
        answer = Client().get("/scim/v2/Users", headers={"Authorization": sent})
        assert (answer.status_code, answer["Content-Type"]) == (401, "application/scim+json")
    assert world.pages().get("/scim/v2/Users").status_code == 401
    assert directory.client.get("/v1/users").status_code == 401
    settings.SCIM_TOKENS = []
    assert "NIADRA_SCIM_TOKEN" in directory.get("/Users")["detail"]


def test_a_short_token_stops_the_start(monkeypatch):
    monkeypatch.setenv("NIADRA_SCIM_TOKEN", f" {TOKEN}, {TOKEN}2\n")
    assert scim_tokens() == [TOKEN, f"{TOKEN}2"]
    monkeypatch.setenv("NIADRA_SCIM_TOKEN", "changeme")
    with pytest.raises(ImproperlyConfigured):
        scim_tokens()


def test_service_accounts_are_out_of_the_providers_reach(directory):
    robot = add_service_account("ci", [Binding(Role.ANALYSIS)], actor=operator())
    assert directory.send("DELETE", f"/Users/{robot.id}").status_code == 404
    assert directory.get("/Users", filter=f'userName eq "{robot.email}"')["totalResults"] == 0
    assert directory.add(robot.email).status_code == 400


def test_bad_input_is_named_and_changes_nothing(world, directory):
    assert directory.add("ana@example.com", emails=[{"value": "ana.s@example.com"}]).status_code == 201
    people = User.objects.count()
    for name, attributes, status, word in [
        ("ANA@example.com", {}, 409, "userName"),
        ("other", {"emails": [{"value": "Ana.S@example.com"}]}, 409, "address"),
        ("no-address", {}, 400, "emails"),
        ("b@example.com", {"displayName": "a\0"}, 400, "NUL"),
        ("b@example.com", {"externalId": "x" * 400}, 400, "externalId"),
        ("b@example.com", {"active": "perhaps"}, 400, "active"),
    ]:
        answer = directory.add(name, **attributes)
        assert (answer.status_code, word in answer.json()["detail"]) == (status, True), answer.text
    assert User.objects.count() == people
    for body in (b"{", b"\xff", b"[" * 5000, b"x" * 5 * 2**20):
        assert directory.client.post("/scim/v2/Users", body, "application/json").status_code in (400, 413)
    for text in (
        'userName eq "\\u0000"',
        'userName eq "\\ud800"',
        "userName eq",
        "(" * 3000,
        "not (" * 900 + "id pr" + ")" * 900,
    ):
        assert directory.client.get("/scim/v2/Users", {"filter": text}).status_code in (200, 400), text[:30]
    directory.patch(
        directory.group("appsec"), {"op": "add", "path": "members", "value": [{"value": "x"}]}, status=400
    )


def test_pages_cover_everyone_once(directory):
    for number in range(6):
        directory.add(f"p{number}@example.com")
    directory.group("appsec")
    for path, query, total in [("/Users", {}, 7), ("/Users", {"filter": 'userName sw "p"'}, 6), ("", {}, 8)]:
        pages = [directory.get(path, startIndex=start, count=3, **query) for start in (1, 4, 7, 10**30)]
        ids = [one["id"] for page in pages for one in page.get("Resources", [])]
        assert (len(ids), len(set(ids)), {page["totalResults"] for page in pages}) == (total, total, {total})


@pytest.mark.one_database
def test_the_libraries_are_not_loaded_at_start(tmp_path):
    script = "import sys, django; django.setup(); import niadra_console.urls; assert 'scim2_models' not in sys.modules"
    environment = {"DJANGO_SETTINGS_MODULE": "niadra_console.settings", "NIADRA_DATA_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_provisioning_does_not_void_the_link_for_the_first_admin(db, settings):
    settings.SCIM_TOKENS, link = [TOKEN], first_admin_link()
    assert "first admin" in Directory().add("early@example.com").json()["detail"]
    accept(link.token, password="a new and longer password", email="admin@example.com")
    assert Directory().add("early@example.com").status_code == 201
