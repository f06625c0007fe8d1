import re
from datetime import datetime, timedelta

import pytest
from django.utils import timezone

from apps.audit.models import Receipt
from tests.support.sign_in import later
from tests.support.world import Api

REASON = {"reason": "Leaked in a log"}


def works(api):
    return api.get("/v1/sources/me").status_code == 200


def issue(world, source=None, **body):
    issued = world.api().post(f"/v1/sources/{(source or world.source).id}/keys", body).json()
    return Api(issued["secret"]), f"/v1/sources/{issued['key']['source_id']}/keys/{issued['key']['key_id']}"


def test_rotation_keeps_scopes_and_ends_the_old_key_after_its_grace(world):
    old, path = issue(world, scopes=["replay"], label="CI")
    answer = world.api().post(f"{path}/rotate", {"grace_seconds": 3600})
    new, key = Api(answer.json()["secret"]), answer.json()["key"]
    assert (answer.status_code, key["scopes"], key["label"], key["expires_at"]) == (
        201,
        ["replay"],
        "CI",
        None,
    )
    assert (works(old), works(new)) == (True, True)
    assert world.api().post(f"{path}/rotate", {"grace_seconds": 604800}).status_code == 409
    with later(minutes=61):
        assert (works(old), works(new)) == (False, True)
        listed = world.api().get(f"/v1/sources/{world.source.id}/keys").json()
    assert (listed[1]["status"], listed[1]["replaced_by"]) == ("expired", key["key_id"])
    assert Receipt.objects.get(action="key.rotated").detail["new_key_id"] == key["key_id"]


def test_rotation_without_grace_revokes(world):
    old, path = issue(world)
    world.api().post(f"{path}/rotate", {"grace_seconds": 0})
    assert not works(old)
    assert world.api().post(f"{path}/revoke", REASON).status_code == 409


def test_grace_never_outlasts_the_keys_own_expiry(world):
    old, path = issue(world, expires_at=(timezone.now() + timedelta(hours=2)).isoformat())
    with later(hours=1):
        new = world.api().post(f"{path}/rotate", {}).json()["key"]
    lifetime = datetime.fromisoformat(new["expires_at"]) - datetime.fromisoformat(new["created_at"])
    assert round(lifetime / timedelta(hours=1)) == 2
    with later(hours=2, minutes=1):
        assert not works(old)


@pytest.mark.parametrize("grace", [-1, 604801, "soon"])
def test_bad_grace_is_refused_by_name(world, grace):
    answer = world.api().post(f"{issue(world)[1]}/rotate", {"grace_seconds": grace})
    assert (answer.status_code, answer.json()["detail"].partition(":")[0]) == (422, "body.grace_seconds")


def test_a_key_is_found_only_under_its_own_source(world):
    path = issue(world)[1].replace(str(world.source.id), str(world.new_source().id))
    assert {world.api().post(f"{path}/{act}", {}).status_code for act in ("rotate", "revoke")} == {404}


def test_a_revoked_source_can_do_nothing_and_gets_no_key_again(world):
    key, path = issue(world, scopes=["admin", "replay", "track"])
    admin, source = world.api(), f"/v1/sources/{world.source.id}"
    in_grace = Api(admin.post(f"{path}/rotate", {}).json()["secret"])
    assert len(admin.post(f"{source}/revoke", REASON).json()["revoked_key_ids"]) == 3
    assert not any(map(works, (key, in_grace, world.agent)))
    assert admin.post(f"{source}/keys", {}).status_code == 409
    assert admin.post(f"{path}/rotate", {}).status_code == 409
    assert admin.request("PATCH", source, {"name": "Back again"}).status_code == 409


def test_default_scopes_are_never_applied_again(world):
    source = world.new_source(audience="human")
    key, path = issue(world, source)
    world.api().request("PATCH", f"/v1/sources/{source.id}", {"audience": "internal_agent"})
    assert key.get("/v1/sources/me").json()["scopes"] == ["context", "search"]
    assert world.api().post(f"{path}/rotate", {}).json()["key"]["scopes"] == ["context", "search"]


def test_an_integrator_cannot_get_an_admin_key(world):
    user, keys = world.person("integration"), f"/v1/sources/{world.source.id}/keys"
    integrator, pages, path = world.api(user), world.pages(user), issue(world, scopes=["admin"])[1]
    assert integrator.post(keys, {"scopes": ["replay"]}).status_code == 201
    assert integrator.post(keys, {"scopes": ["admin"]}).status_code == 403
    assert integrator.post(f"{path}/rotate", {}).status_code == 403
    for page, typed in {f"{keys}/new/": {"scopes": "admin"}, f"{path}/rotate/": {"grace_seconds": 0}}.items():
        assert "nia_sk_" not in pages.post(page.replace("/v1/", "/s/acme-sandbox/"), typed).text


def test_an_integrator_changes_nothing_in_production(world):
    user, source = world.person("integration"), world.new_source(space=world.production)
    assert world.api(user, world.production).post(f"/v1/sources/{source.id}/keys", {}).status_code == 403
    assert world.pages(user).post(f"/s/acme/sources/{source.id}/keys/new/").status_code == 403


def test_keys_in_the_pages(world):
    pages, source = world.pages(), f"/s/acme-sandbox/sources/{world.source.id}/"
    shown = pages.post(f"{source}keys/new/", {"scopes": "track", "label": "Staging", "days": 30}).text
    assert "NIADRA_BASE_URL=" in shown
    first, key = Api(re.search(r"nia_sk_\S+(?=</pre>)", shown)[0]), world.source.keys.get(label="Staging")
    assert first.credential not in pages.get(source).text
    assert (key.expires_at - timezone.now()).days == 29

    assert "nia_sk_" in pages.post(f"{source}keys/{key.id}/rotate/", {"grace_seconds": 3600}).text
    assert works(first)
    assert pages.post(f"{source}keys/{key.id}/revoke/", {"reason": ""}).status_code == 200
    assert "Leaked in a log" in pages.post(f"{source}keys/{key.id}/revoke/", REASON, follow=True).text
    assert not works(first)


def test_revocation_holds_at_once_on_two_processes(installation):
    installation.serve("--no-jobs")
    in_grace, first_url = installation.start_recording(), installation.url
    installation.serve("--no-jobs")
    admin, keys = installation.admin, f"/v1/sources/{installation.source_id}/keys"
    [old] = admin.get(keys).json()
    new = admin.post(f"{keys}/{old['key_id']}/rotate", json={}).json()

    def answers(secret):
        with installation.client(secret) as agent:
            urls = [first_url, installation.url] * 8
            return {
                agent.get(f"{url}/v1/sdk/profile", headers={"Connection": "close"}).status_code
                for url in urls
            }

    assert first_url != installation.url
    for secret, key_id in ((in_grace, old["key_id"]), (new["secret"], new["key"]["key_id"])):
        assert answers(secret) == {200}
        admin.post(f"{keys}/{key_id}/revoke", json=REASON).raise_for_status()
        assert answers(secret) == {401}
