import json
import os
import re
import subprocess
import sys

import pytest

from apps.access.models import User
from apps.approvals.models import Diff
from apps.audit.models import Receipt
from tests.approvals.diffs import approve, edit, path_of
from tests.support.installation import ROOT
from tests.support.sign_in import apply_requests
from tests.support.world import Api


def add(world, role="integration", name="settings-ci"):
    return world.api().post("/v1/service-accounts", {"name": name, "roles": [{"role": role}]})


def token_for(world, space):
    account = User.objects.get(is_service=True)
    typed = {"label": "CI", "space": space.id, "days": 90}
    return Api(
        re.search(r"nia_pt_\w+", world.pages().post(f"/people/{account.id}/tokens/new/", typed).text)[0]
    )


def test_a_service_account_proposes_and_its_tokens_issuer_is_an_author(world):
    reviewer = world.api(world.person("security"), world.production)
    reviewer.get("/v1/users/me")
    assert add(world).json()["request_id"]
    apply_requests()
    job, issuer = token_for(world, world.production), world.api(space=world.production)

    proposal = edit(job, world.production, kept_days=60)
    assert proposal.json()["coauthor_ids"] == [str(world.admin.id)]
    assert "issued the token" in approve(issuer, proposal).json()["detail"]
    assert approve(reviewer, proposal).status_code == 200

    harmless = edit(reviewer, world.production, required_pins=[])
    assert [job.post(path_of(harmless, act)).status_code for act in ("approve", "reject")] == [403, 403]
    assert not any("service" in one["email"] for one in job.get(path_of(harmless, "approvers")).json())
    issuer.post(f"/v1/users/{world.admin.id}/sign-out", {"reason": "Laptop stolen"})
    assert job.get("/v1/config/recording").status_code == 401


def test_a_service_account_reads_no_turns_and_never_becomes_a_person(world):
    assert [add(world, "security").status_code, add(world, name="no good").status_code] == [422, 422]
    account, admin = f"/v1/users/{add(world).json()['user_id']}", world.api()
    assert add(world).status_code == 409
    job = token_for(world, world.space)
    assert [job.get(path).status_code for path in ("/v1/sources", "/v1/turns/t1", "/v1/requests")] == [
        200,
        403,
        403,
    ]
    assert admin.post(f"{account}/invitation").status_code == 409
    assert admin.request("PUT", f"{account}/roles", {"roles": [{"role": "admin"}]}).status_code == 422


def test_what_is_in_force_or_pending_makes_no_new_diff(world):
    api, before = world.api(), Diff.objects.count()
    same = edit(api, world.space)
    assert (same.status_code, same.json()["status"]) == (200, "unchanged")
    version, receipts = world.space.version_of("recording"), Receipt.objects.count()
    assert api.get(path_of(same)).json()["status"] == "unchanged"
    assert api.post(path_of(same, "approve")).json()["applied_version"] == version
    assert api.post(path_of(same, "reject")).status_code == 409
    assert (world.space.version_of("recording"), Receipt.objects.count()) == (version, receipts)
    first, again = (edit(api, world.space, kept_days=60) for _ in range(2))
    assert (first.status_code, again.status_code, again.json()) == (201, 200, first.json())
    assert Diff.objects.count() == before + 1

    api.post(path_of(first, "reject"))
    changed = edit(api, world.space, kept_days=60)
    assert changed.status_code == 201
    api.post(path_of(changed, "approve"))
    assert api.post(path_of(same, "approve")).status_code == 404


@pytest.mark.one_database
def test_the_documented_job_pulls_previews_and_proposes(live_world, tmp_path):
    add(live_world)
    secrets = {
        "NIADRA_CONSOLE_URL": f"{live_world.url}/",
        "NIADRA_CONSOLE_TOKEN": token_for(live_world, live_world.space).credential,
    }

    def job(*arguments):
        command = [
            sys.executable,
            ROOT / "deploy/settings_job.py",
            *arguments,
            "recording.json",
            "features.json",
        ]
        return subprocess.run(command, cwd=tmp_path, env=os.environ | secrets, capture_output=True, text=True)

    job("pull")
    recording, features = tmp_path / "recording.json", tmp_path / "features.json"
    recording.write_text(
        json.dumps(json.loads(recording.read_text()) | {"kept_days": 60}), encoding="utf-8-sig"
    )
    shown = job("preview").stdout
    assert "from 30 days to 60 days (sensitive" in shown
    assert "Already in force." in shown

    pulled, pending = features.read_text(), Diff.objects.filter(status="pending")
    features.write_text('{"enabled": ["turn"]}')
    refused = job("--reason", "A typo", "propose")
    assert (refused.returncode, "features.json: document.enabled" in refused.stderr, pending.count()) == (
        1,
        True,
        0,
    )
    features.write_text(pulled)
    said = job("--reason", "Keep longer", "propose").stdout
    assert f"{live_world.url}/s/acme-sandbox/diffs/{pending.get().id}/" in said
