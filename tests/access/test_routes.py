"""Walks the URL table: each route must be in `routes/*.txt`, and let in exactly those whom it lists there."""

import re
from uuid import UUID

import pytest
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver

from apps.access.rules import Role
from apps.audit.actors import operator
from apps.spaces.services.projects import create_project
from tests.access.route_table import ENTRIES
from tests.support.world import Api

TABLE = {(entry.method, entry.route): entry.passing for entry in ENTRIES}
GATED = {place: passing for place, passing in TABLE.items() if "open" not in passing}
API = {place: passing for place, passing in GATED.items() if place[1].startswith(("/v1/", "/mcp"))}
PAGES = {place: passing for place, passing in GATED.items() if place not in API}
KEY_SCOPES = ["track", "act", "identify", "context", "search", "replay", "admin", "analytics", "admin+replay"]


def routes(patterns, prefix="/"):
    for pattern in patterns:
        route = prefix + str(pattern.pattern)
        if isinstance(pattern, URLResolver):
            yield from [("ANY", route + "*")] if pattern.app_name else routes(pattern.url_patterns, route)
        elif view := getattr(pattern.callback, "cls", None):
            yield from ((method.upper(), route) for method in view.http_method_names if hasattr(view, method))
        else:
            methods = getattr(pattern.callback, "methods", ["ANY"])
            yield from ((method, route) for method in methods if method != "HEAD")


def path_of(route):
    """The space is real and the other ids are made up, because the gate answers before anything is loaded."""
    examples = {"uuid": str(UUID(int=1)), "int": "1"}
    route = route.replace("<slug:space>", "acme-sandbox")
    return re.sub(r"<(\w+):\w+>", lambda found: examples.get(found[1], "x"), route)


def statuses(places, call):
    found = {}
    for method, route in places:
        with transaction.atomic():
            found[method, route] = call(method, path_of(route)).status_code
            transaction.set_rollback(True)
    assert {place: status for place, status in found.items() if status >= 500} == {}
    return found


def refused(found):
    return {place for place, status in found.items() if status in (401, 403)}


def test_every_route_is_in_a_table():
    assert set(routes(get_resolver().url_patterns)) == set(TABLE)


@pytest.mark.one_database
@pytest.mark.parametrize("in_one_space", [False, True])
@pytest.mark.parametrize("role", Role.values)
def test_each_role_passes_exactly_where_the_table_says(world, role, in_one_space):
    sources = [world.source] * (role == "vendor")
    user = world.person(role, space=world.space if in_one_space else None, sources=sources)
    found = statuses(API, world.api(user).request) | statuses(PAGES, world.pages(user).generic)

    def passes(passing):
        if "keys-only" in passing or (in_one_space and "organisation" in passing):
            return False
        return role == "admin" or role in passing or "anyone" in passing

    assert refused(found) == {place for place, passing in GATED.items() if not passes(passing)}


@pytest.mark.parametrize("scopes", KEY_SCOPES)
@pytest.mark.one_database
def test_each_scope_passes_exactly_where_the_table_says(world, scopes):
    key = world.key(*scopes.split("+"), source=world.new_source(audience="analyst"))
    held = {"key:any", f"key:{scopes}", *(f"key:{scope}" for scope in scopes.split("+"))}
    assert refused(statuses(API, key.request)) == {
        place for place, passing in API.items() if not held & passing
    }


@pytest.mark.one_database
def test_strangers_get_nothing(world):
    assert set(statuses(API, Api("nia_sk_test_local_acme_x_y").request).values()) == {401}
    assert set(statuses(PAGES, Client().generic).values()) == {302}


@pytest.mark.one_database
def test_admin_of_another_project_finds_no_page_of_this_space(world):
    other = create_project(name="Other", slug="other", actor=operator()).spaces.first()
    in_space = [place for place in PAGES if "<slug:space>" in place[1]]
    assert set(statuses(in_space, world.pages(world.person("admin", space=other)).generic).values()) == {404}


def test_objects_of_another_space_are_not_found(world):
    source, admin = world.new_source(space=world.production), world.api()
    assert admin.get(f"/v1/sources/{source.id}/keys").status_code == 404
    assert admin.get("/v1/sources", space_id=world.production.id).status_code == 404
    diff = world.configure("recording", space=world.production, sample_rate=0)
    assert admin.get(f"/v1/config/diffs/{diff.id}").status_code == 404


@pytest.mark.parametrize("path", ["/v1/turns/", "/v1", "/v1/objects/state", "//v1/turns"])
def test_no_api_path_redirects(world, path):
    response = world.agent.client.generic("POST", "/", PATH_INFO=path)
    assert (response.status_code, response.json()["code"]) == (404, "not_found")


def test_api_answers_under_any_host_name_and_pages_do_not(world):
    assert world.agent.client.get("/v1/sdk/profile", headers={"Host": "console.internal"}).status_code == 200
    assert "NIADRA_PUBLIC_URL" in Client().get("/account/login/", headers={"Host": "console.internal"}).text
