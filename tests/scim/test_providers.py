"""Joiners, movers and leavers, in the forms that Entra ID's and Okta's documentation gives."""

import pytest
from django.utils import timezone

from apps.access.gate import Person
from apps.access.models import User
from apps.access.services import provisioning, sso
from apps.access.services.people import deactivate
from apps.approvals.services import approve, propose
from apps.audit.actors import operator
from apps.core.errors import Forbidden
from apps.reviews.inventory import take_inventory
from apps.scim.models import Profile
from tests.scim.conftest import CORE
from tests.support.sign_in import give_password, history_of, is_signed_in, later, use_link

ENTERPRISE = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User"
WORK_EMAIL = 'emails[type eq "work"].value'
LEAVES = {"op": "replace", "path": "active", "value": False}
RETURNS = LEAVES | {"value": True}


def roles(user_id, space=None):
    return Person(User.objects.get(id=user_id)).roles_in(space)


def sign_on(email, groups=()):
    return sso.admit(sso.Claims(email, email, True, list(groups), None))


LEAVINGS = {
    "Entra, with a string": lambda one, path: one.patch(
        path, {"op": "Replace", "path": "active", "value": "False"}
    ),
    "Entra, with its flag": lambda one, path: one.patch(path, LEAVES),
    "Entra, renaming": lambda one, path: one.patch(
        path,
        {"op": "Replace", "path": "userName", "value": "0a21f0f2-leaver"},
        {"op": "Remove", "path": WORK_EMAIL},
        {"op": "Add", "path": f"{ENTERPRISE}:manager", "value": "someone"},
        {"op": "Add", "path": "active", "value": "False"},
    ),
    "Entra, deleting": lambda one, path: one.send("DELETE", path),
    "Okta, with no path": lambda one, path: one.patch(path, {"op": "replace", "value": {"active": False}}),
    "Okta, with PUT": lambda one, path: one.send(
        "PUT", path, one.get(path) | {"active": False, "groups": []}
    ),
    "taking a colleague's address": lambda one, path: one.patch(
        path, LEAVES, {"op": "replace", "path": WORK_EMAIL, "value": "admin1@example.com"}
    ),
}


@pytest.mark.parametrize("way", LEAVINGS)
def test_a_leavers_sessions_and_tokens_end_at_once(world, directory, way):
    leaver = world.person("security")
    session, api = world.pages(leaver), world.api(leaver)
    (found,) = directory.get("/Users", filter=f'userName eq "{leaver.email.upper()}"')["Resources"]
    assert is_signed_in(session) and api.get("/v1/roles").status_code == 200
    assert LEAVINGS[way](directory, f"/Users/{found['id']}").status_code in (200, 204)
    assert not is_signed_in(session) and api.get("/v1/roles").status_code == 401
    assert "authenticate" not in give_password(leaver)[1].get("Location", "")
    assert directory.get(f"/Users/{leaver.id}").get("active") is not True
    assert [gap.code for gap in take_inventory().gaps] == ["scim"]


def test_entra_provisions_a_person_and_a_group(world, directory):
    nobody = directory.get("/Users", filter='userName eq "a-random-name"', aadOptscim062020="")
    assert (nobody["totalResults"], nobody["Resources"]) == (0, [])
    sent = {
        "schemas": [f"{CORE}:User", ENTERPRISE],
        "externalId": "ana",
        "roles": [],
        "meta": {"resourceType": "User"},
    }
    user_id = directory.add("Ana@corp.onmicrosoft.com", **sent, **{ENTERPRISE: {"department": "IT"}}).json()[
        "id"
    ]
    path = f"/Users/{user_id}"
    directory.patch(path, {"op": "Add", "path": WORK_EMAIL, "value": "Ana@Example.com"})
    directory.patch(
        path, {"op": "replace", "value": {"name.givenName": "Ana", f"{ENTERPRISE}:employeeNumber": "7"}}
    )
    for query in (
        f'{WORK_EMAIL} eq "ana@example.com"',
        'externalId eq "ana"',
        'externalId eq "ana" and active eq true',
    ):
        (found,) = directory.get("/Users", filter=query)["Resources"]
        assert (found["userName"], found["name"]) == ("Ana@corp.onmicrosoft.com", {"givenName": "Ana"})
    assert User.objects.get(id=user_id).email == "ana@example.com"

    schemas = [f"{CORE}:Group", "http://schemas.microsoft.com/2006/11/ResourceManagement/ADSCIM/2.0/Group"]
    group = directory.group("Analysts", externalId="8aa1a0c0", schemas=schemas)
    members = [{"$ref": None, "value": str(one)} for one in (user_id, world.admin.id)]
    elsewhere = {"value": user_id, "$ref": f"https://console.example.test/scim/v2{path}", "display": "Ana"}
    for removal in (
        {"path": "members", "value": elsewhere},
        {"path": "members", "value": members[:1]},
        {"path": f'members[value eq "{user_id}"]'},
    ):
        directory.patch(group, {"op": "Add", "path": "members", "value": members})
        assert roles(user_id) == {"analysis"} and str(sign_on("ana@example.com").id) == user_id
        is_member = f'id eq "{group[8:]}" and members eq "{user_id}"'
        (found,) = directory.get("/Groups", filter=is_member, excludedAttributes="members")["Resources"]
        assert "members" not in found
        for _and_again in range(2):
            directory.patch(group, {"op": "Remove", **removal})
        assert (roles(user_id), roles(world.admin.id)) == (set(), {"admin", "analysis"})


def test_okta_provisions_a_person_and_pushes_a_group(world, directory):
    email = {"primary": True, "value": "test.user@okta.local", "type": "work"}
    created = directory.add(
        email["value"], emails=[email], password="1mz050nq", groups=[], locale="en-US", active=True
    )
    user_id = created.json()["id"]
    assert created.status_code == 201 and created["Location"].endswith(user_id)
    assert not User.objects.get(id=user_id).has_usable_password()
    assert "1mz050nq" not in f"{created.text}{Profile.objects.get().attributes}"
    assert "needs a new link" not in world.pages().get("/people/").text

    group, member = directory.group("Unmapped"), {"value": user_id, "display": email["value"]}
    directory.patch(group, {"op": "replace", "path": "members", "value": [member]})
    assert roles(user_id) == set()
    directory.patch(group, {"op": "replace", "value": {"id": group[8:], "displayName": "appsec"}})
    assert roles(user_id) == {"security"}
    body = {"schemas": [f"{CORE}:Group"], "displayName": "bots", "members": [member]}
    assert directory.send("PUT", group, body).json()["displayName"] == "bots"
    assert (roles(user_id), roles(user_id, world.space)) == (set(), {"integration"})
    assert directory.send("DELETE", group).status_code == 204
    assert roles(user_id, world.space) == set()


def test_a_groups_queries_do_not_grow_with_its_members(world, directory, django_assert_max_num_queries):
    members = [provisioning.add_person(f"member{number}@example.com").id for number in range(40)]
    with django_assert_max_num_queries(45):
        group = directory.group("8aa1a0c0", *members)
    assert all(roles(member) == {"analysis"} for member in members)
    for leaving in (members[:30], members[30:]):
        removal = {"op": "Remove", "path": "members", "value": [{"value": str(one)} for one in leaving]}
        assert all(map(roles, leaving))
        with django_assert_max_num_queries(45):
            directory.patch(group, removal)
    assert not any(map(roles, members))
    assert [gap.code for gap in take_inventory().gaps] == ["no_roles", "scim"]


def test_leaving_a_group_takes_only_what_that_group_gave(world, directory):
    user = world.person("review")
    sign_on(user.email, ["bots"])
    first, second = directory.group("appsec", user.id), directory.group("also", user.id)
    directory.send("DELETE", first)
    assert roles(user.id, world.space) == {"review", "integration", "security"}
    sign_on(user.email, ["bots", "also"])
    directory.patch(second, {"op": "remove", "path": "members"})
    assert roles(user.id, world.space) == {"review", "integration"}


def test_the_provider_restores_only_those_whom_it_deactivated(world, directory):
    user = world.person("review")
    api, path = world.api(user), f"/Users/{user.id}"
    directory.patch(path, LEAVES)
    directory.patch(path, RETURNS)
    assert roles(user.id) == {"review"} and api.get("/v1/roles").status_code == 401
    deactivate(user, reason="Removed in a review", actor=operator())
    assert directory.get(path)["active"] is False
    assert "only an admin" in directory.patch(path, RETURNS, status=409).json()["detail"]
    assert roles(user.id) == set()


def test_whoever_gets_a_deleted_persons_address_inherits_nothing(world, directory):
    user = world.person("security")
    sign_on(user.email)
    directory.group("bots", user.id)
    assert directory.send("DELETE", f"/Users/{user.id}").status_code == 204
    assert directory.get(f"/Users/{user.id}")["status"] == "404"
    assert directory.add(user.email).json()["active"] is True
    user = User.objects.get(id=user.id)
    assert not (roles(user.id, world.space) or user.has_usable_password() or hasattr(user, "identity"))
    assert not user.authenticator_set.exists()


def test_the_last_admin_is_locked_out_and_the_provider_is_told(world, directory):
    session, api = world.pages(), world.api()
    assert "last admin" in directory.patch(f"/Users/{world.admin.id}", LEAVES, status=409).json()["detail"]
    assert not is_signed_in(session) and api.get("/v1/roles").status_code == 401
    assert give_password(world.admin)[1].status_code == 200
    assert history_of(world.admin)[-1] == "locked_out"
    world.person("admin")
    directory.patch(f"/Users/{world.admin.id}", LEAVES)


def test_an_admin_who_took_a_joiners_address_cannot_approve_with_the_role_that_it_gets(world, directory):
    reviewer = world.person("security")
    for approver in (world.admin, reviewer):
        world.api(approver).get("/v1/roles")
    admin = world.api(world.admin, world.production)
    invited = admin.post("/v1/users", {"email": "joiner@example.com", "roles": [{"role": "review"}]}).json()
    use_link(invited["invitation"]["token"])
    directory.group("appsec", directory.add("joiner@example.com").json()["id"])
    assert roles(invited["user_id"]) == {"review", "security"}

    diff = propose(
        world.production, "features", {"enabled": ["turns"]}, reason="Record", author=Person(world.admin)
    )
    with pytest.raises(Forbidden):
        approve(diff, approver=Person(User.objects.get(id=invited["user_id"])))
    assert approve(diff, approver=Person(reviewer)).status == "applied"


def test_a_new_address_signs_in_and_earlier_days_keep_the_old_one(world, directory):
    user = world.person("review")
    world.pages(user)
    day = timezone.now().date()
    with later(days=1):
        directory.patch(
            f"/Users/{user.id}", {"op": "replace", "path": WORK_EMAIL, "value": "new@example.com"}
        )
        assert give_password(user)[1].status_code == 200
        assert give_password(User.objects.get(email="new@example.com"))[1].status_code == 302
        names = [{one.id: one.name for one in take_inventory(as_of).entries} for as_of in (day, None)]
    assert [one[str(user.id)] for one in names] == [user.email, "new@example.com"]
