"""Keeping and removing, signing off, and the signed export."""

import csv
import io
import json
import zipfile

import pytest
from playwright.sync_api import expect

from apps.access.models import PersonalToken
from apps.audit.actors import operator
from apps.core.crypto.signing import public_key
from apps.evidence import formats, offline
from apps.evidence.cases.export import signed_archive
from apps.evidence.sealing import seal_all
from apps.reviews.models import AccessReview
from apps.spaces.services.keys import issue_key, rotate_key
from tests.support.browser import layout_faults, screenshot, sign_in
from tests.support.sign_in import is_signed_in, later
from tests.support.world import Api


class Review:
    def __init__(self, world):
        self.reviewer = world.person("security")
        self.api = world.api(self.reviewer)
        self.body = self.api.post("/v1/access-reviews", {}).json()
        self.path = f"/v1/access-reviews/{self.body['review_id']}"

    def decide(self, *removed):
        choices = {one["id"]: "keep" for one in self.body["entries"]} | {
            str(one): "remove" for one in removed
        }
        self.body = self.api.post(f"{self.path}/decisions", {"decisions": choices}).json()
        return self

    def sign_off(self):
        return self.api.post(
            f"{self.path}/sign-off", {"digest": self.body["digest"], "reason": "First quarter"}
        )

    def export(self):
        return self.api.post(f"{self.path}/export")


def files_of(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_removals_take_effect_at_the_sign_off_and_only_then(world):
    leaver = world.person("review")
    session, leavers_api, admins_api = world.pages(leaver), world.api(leaver), world.api()
    key, review = world.source.keys.get(), Review(world)
    assert review.sign_off().status_code == review.export().status_code == 409
    review.decide(leaver.id, world.admin.tokens.get().id, key.id)
    replacement = Api(rotate_key(key, actor=operator()).secret)

    def working():
        keys = [one.get("/v1/sdk/profile") for one in (world.agent, replacement)]
        tokens = [one.get("/v1/roles") for one in (leavers_api, admins_api)]
        return {is_signed_in(session), *(answer.status_code == 200 for answer in keys + tokens)}

    assert working() == {True}
    signed = review.sign_off().json()
    assert working() == {False}
    decisions = {one["id"]: one["decision"] for one in signed["entries"]}
    assert [one["outcome"] for one in decisions.values() if one["choice"] == "remove"] == ["removed"] * 3
    own = {str(review.reviewer.id), str(review.reviewer.tokens.get().id)}
    assert {name for name, decision in decisions.items() if decision["own_access"]} == own
    for act, body in {"decisions": {"decisions": {}}, "discard": {"reason": "Again"}}.items():
        assert review.api.post(f"{review.path}/{act}", body).status_code == 409


def test_a_removal_that_is_refused_undoes_the_whole_sign_off(world):
    review = Review(world).decide(world.admin.id, world.source.keys.get().id)
    refusal = review.sign_off()
    assert refusal.status_code == 409 and world.admin.email in refusal.json()["detail"]
    assert world.agent.get("/v1/sdk/profile").status_code == 200
    assert review.api.get(review.path).json()["signed_off_at"] is None


def test_nobody_signs_off_or_overrules_a_decision_that_they_have_not_seen(world):
    review, key_id = Review(world).decide(), world.source.keys.get().id
    world.api().post(f"{review.path}/decisions", {"decisions": {key_id: "remove"}})
    assert review.sign_off().status_code == 409

    pages, url = world.pages(review.reviewer), f"/people/access/{review.body['review_id']}/"
    assert pages.post(url, {key_id: "keep", f"seen-{key_id}": "keep"}).status_code == 302
    assert "has just decided otherwise" in pages.post(url, {key_id: "keep"}, follow=True).text
    assert AccessReview.objects.get().inventory.entries[-1].decision.choice == "remove"
    assert review.api.post(f"{review.path}/decisions", {"decisions": {"nobody": "keep"}}).status_code == 422


def test_the_export_verifies_offline_and_no_change_to_it_does(world, tmp_path, capsys):
    label = '=HYPERLINK("x")<script>'
    key = issue_key(world.source, label=label, actor=operator()).key
    review = Review(world).decide(key.id)
    review.sign_off()
    assert offline.verify_file(review.export().content, public_key()).unsealed["receipts"] == 1
    with later(days=1, hours=1):
        seal_all()
        data = review.export().content
    (tmp_path / "review.zip").write_bytes(data)
    assert offline.main([str(tmp_path / "review.zip"), "--public-key", public_key()]) == 0
    output = capsys.readouterr().out
    assert f"signed off by {review.reviewer.email}" in output and "1 proved by a daily seal" in output

    files = files_of(data)
    row = list(csv.DictReader(io.StringIO(files["review.csv"].decode("utf-8-sig"))))[-1]
    assert (row["name"], row["last_use"], row["outcome"]) == (f"'{label}", "never", "removed")
    assert b"<script>" not in files["summary.html"] and b"First quarter" in files["summary.html"]

    for position in range(0, len(data), 97):
        changed = data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]
        assert offline.verify_file(changed, public_key()).failures
    # Even the holder of the signing key cannot fit another review to the sealed receipt.
    manifest = json.loads(files["review.json"])
    manifest["review"]["entries"].pop()
    forged = signed_archive(files | {"review.json": json.dumps(manifest).encode()}, formats.REVIEW_LABEL)
    assert "not the one" in offline.verify_file(forged, public_key()).failures[0]


@pytest.mark.parametrize("signed", [False, True])
def test_a_review_that_was_changed_in_the_database_is_neither_shown_nor_signed(world, signed):
    review = Review(world).decide()
    if signed:
        review.sign_off()
    row = AccessReview.objects.get()
    row.content["entries"].pop()
    row.save()
    review.body["digest"] = row.digest()
    for answer in (review.api.get(review.path), review.export() if signed else review.sign_off()):
        assert answer.status_code == 409 and "outside the console" in answer.json()["detail"]


def test_a_reviewer_goes_from_the_list_to_the_signed_file(live_world, new_page):
    world = live_world
    leaver = world.person("integration", "review", space=world.space)
    world.api(leaver)
    PersonalToken.objects.update(label="Laptop", use_noted_since=leaver.created_at)
    page = sign_in(new_page(), world.url, world.person("security"))
    page.get_by_role("link", name="People").click()
    page.get_by_role("link", name="Access review").click()
    screenshot(page, "access")
    page.get_by_role("button", name="Review this list").click()
    page.get_by_role("radiogroup", name=leaver.email).get_by_label("Remove").check()
    page.get_by_role("button", name="Save and go to the sign-off").click()
    expect(page.get_by_role("alert")).to_contain_text("Still undecided: 4")
    page.get_by_role("button", name="Keep the undecided").click()
    expect(page.get_by_text("To keep: 4. To remove: 1.")).to_be_visible()
    screenshot(page, "access-review")
    page.set_viewport_size({"width": 390, "height": 800})
    assert not layout_faults(page)
    screenshot(page, "access-review-narrow")
    page.get_by_role("button", name="Save and go to the sign-off").click()
    expect(page.get_by_text(f"{leaver.email} is deactivated")).to_be_visible()
    page.get_by_label("Reason").fill("First quarter")
    page.get_by_role("button", name="Sign off").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Export signed evidence").click()
    data = download.value.path().read_bytes()
    assert offline.verify_file(data, public_key()).failures == []

    summary = new_page()
    summary.set_content(files_of(data)["summary.html"].decode())
    expect(summary.get_by_role("row").filter(has_text="integration")).to_contain_text(
        ["Removed", "Ended with"]
    )
    screenshot(summary, "access-review-summary")
