from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection

from apps.approvals.models import Diff
from apps.audit.models import Receipt
from tests.approvals.diffs import edit, path_of
from tests.support.world import World

pytestmark = [pytest.mark.postgresql, pytest.mark.django_db(transaction=True)]


def at_once(*calls):
    """The sorted statuses of `(api, path)` posts that start together."""
    start = Barrier(len(calls))

    def post(call):
        api, path = call
        start.wait()
        try:
            return api.post(path).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return sorted(pool.map(post, calls))


def test_double_click_and_two_reviewers_make_one_version_and_one_receipt():
    world = World()
    proposal = edit(world.api(), world.space, kept_days=10)
    reviewers = [world.person("security"), world.person("security")] * 2
    assert at_once(*((world.api(user), path_of(proposal, "approve")) for user in reviewers)) == [
        200,
        409,
        409,
        409,
    ]
    diff_id = proposal.json()["diff_id"]
    assert world.space.document_versions.filter(diff_id=diff_id).count() == 1
    assert Receipt.objects.filter(action="config.applied", target=f"diff:{diff_id}").count() == 1


def test_of_two_diffs_on_one_version_only_one_applies():
    world = World()
    proposals = [
        edit(world.api(), world.space, **change)
        for change in ({"content_mode": "hash_only"}, {"kept_days": 10})
    ]
    assert at_once(*((world.api(), path_of(proposal, "approve")) for proposal in proposals)) == [200, 409]
    recording = world.space.recording
    assert (recording.content_mode, recording.kept_days) in [("hash_only", 30), ("stored", 10)]


def test_diffs_of_two_documents_both_apply():
    world = World()
    proposals = [
        edit(world.api(), world.space, kept_days=10),
        edit(world.api(), world.space, "features", enabled=["turns"]),
    ]
    assert at_once(*((world.api(), path_of(proposal, "approve")) for proposal in proposals)) == [200, 200]
    assert (world.space.recording.kept_days, world.space.features) == (10, ["turns"])


def test_a_diff_gets_one_decision():
    world = World()
    proposal = edit(world.api(), world.space, kept_days=10)
    acts = ((world.api(), path_of(proposal, act)) for act in ("approve", "reject", "withdraw"))
    assert at_once(*acts) == [200, 409, 409]
    applied = Diff.objects.get(id=proposal.json()["diff_id"]).status == "applied"
    assert world.space.recording.kept_days == (10 if applied else 30)


def test_a_stale_diff_is_proposed_again_once():
    world = World()
    stale = edit(world.api(), world.space, kept_days=10)
    world.configure("recording", content_mode="hash_only")
    assert at_once(*((world.api(), path_of(stale, "propose-again")) for _ in range(2))) == [201, 409]


def test_a_request_is_either_applied_or_rejected_once():
    world = World()
    reviewers = [world.api(world.person("security")) for _ in range(2)]
    for api in reviewers:
        api.get("/v1/users/me")
    invited = world.api().post("/v1/users", {"email": "new@example.com", "roles": [{"role": "admin"}]}).json()
    path = f"/v1/requests/{invited['request_id']}"
    calls = [(api, f"{path}/{act}") for api in reviewers for act in ("approve", "reject")]
    assert at_once(*calls) == [200, 409, 409, 409]
    has_role = bool(world.api().get(f"/v1/users/{invited['user_id']}").json()["roles"])
    assert has_role == (world.api().get(path).json()["status"] == "applied")
