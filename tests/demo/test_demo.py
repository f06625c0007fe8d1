import re
import sqlite3
from contextlib import closing, nullcontext
from datetime import timedelta

import httpx
import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone
from playwright.sync_api import expect

from apps.demo.management.commands import demo as demo_command
from tests.support.browser import screenshot
from tests.support.installation import Installation, wait_for


@pytest.fixture
def beside_a_real_one(tmp_path):
    """Settings that would fail at once if the demo used them."""
    made = Installation(tmp_path)
    made.env |= {
        "DATABASE_URL": "not-a-database",
        "NIADRA_MASTER_KEY": "short",
        "NIADRA_PUBLIC_URL": "nowhere",
    }
    yield made
    made.close()


def start_demo(installation):
    installation.log.write_text("")
    process = installation.start("demo", "--bind", "127.0.0.1:0", "--workers", "1")

    def announced():
        assert process.poll() is None, installation.log.read_text()
        return "is at" in installation.log.read_text()

    wait_for(announced, 300)
    return process, dict(re.findall(r"^  (\w+) +(http\S+)$", installation.log.read_text(), re.MULTILINE))


def column(installation, query):
    with closing(sqlite3.connect(installation.folder / "data-demo" / "console.sqlite3")) as database:
        return {row[0] for row in database.execute(query)}


def test_demo_fills_a_month_apart_from_real_data_and_lets_each_role_in(beside_a_real_one, new_page):
    demo = beside_a_real_one
    process, links = start_demo(demo)
    assert not (demo.folder / "data").exists()
    assert column(demo, "SELECT content_mode FROM turns_cohort") == {"stored", "pointer", "hash_only"}
    assert column(demo, "SELECT fidelity FROM turns_cohort") == {"gold", "bronze"}
    assert column(demo, "SELECT verdict FROM replay_run") == {"pass", "regression"}
    assert column(demo, "SELECT sensitive FROM approvals_diff WHERE status = 'pending'") == {1}
    recalled = "SELECT json_array_length(item_ids) FROM audit_receipt WHERE action = 'history.read'"
    assert column(demo, recalled) == {1}, "the credit, and nothing that was said on the call"
    assert column(demo, "SELECT status FROM complaints_referral") == {"waiting", "done"}
    assert len(column(demo, "SELECT day FROM evidence_seal")) >= 29
    assert None not in column(demo, "SELECT last_used_at FROM spaces_key")

    assert len(links) == 6
    for role, link in links.items():
        with httpx.Client(follow_redirects=True, timeout=90) as client:
            landed = client.get(link)
            assert f"{role}@example.com" in landed.text and "/s/acme/" in landed.url.path
    assert httpx.get(re.sub(r"/demo/\w+/", "/demo/guess/", links["admin"])).status_code == 404
    assert "already running" in demo.run("demo", "--fresh", check=False).stderr

    page = new_page()
    page.goto(links["analysis"])
    expect(page.get_by_role("group", name="on a scale up to")).to_have_count(6)
    expect(page.get_by_text("Back to an earlier build")).to_be_visible()
    screenshot(page, "overview")
    page.get_by_role("link", name="Prices and baseline").click()
    screenshot(page, "prices")
    page.go_back()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    page = new_page()
    page.goto(links["integration"])
    page.goto(page.url.partition("/s/")[0] + "/s/acme/turns/?flag=guard_acted&agent=shopper")
    page.locator("tbody a").first.click()
    page.locator("#call-0 > summary").click()
    expect(page.get_by_text("quote $20 less than the listed price")).to_be_visible()
    screenshot(page, "demo-prompt")

    page = new_page()
    page.goto(links["security"])
    page.goto(page.url.partition("/s/")[0] + "/s/acme/referrals/")
    page.get_by_role("link", name="Make the package").click()
    page.get_by_role("button", name="Make the package").click()
    expect(page.get_by_text("The package is ready")).to_be_visible()

    turns = column(demo, "SELECT sum(turns) FROM turns_dailytotal")
    process.terminate()
    process.wait()
    start_demo(demo)
    assert column(demo, "SELECT sum(turns) FROM turns_dailytotal") == turns


def test_demo_leaves_a_database_that_is_not_its_own(beside_a_real_one):
    database = beside_a_real_one.folder / "data-demo" / "console.sqlite3"
    database.parent.mkdir()
    database.write_text("someone's data")
    assert "not the demo's" in beside_a_real_one.run("demo", "--fresh", check=False).stderr
    assert database.read_text() == "someone's data"


def test_an_earlier_demo_is_upgraded_at_the_real_time(world, settings, monkeypatch):
    migrated_at = []
    settings.ROOT_URLCONF = "apps.demo.urls"
    monkeypatch.setattr(demo_command.folder, "claimed", lambda emptied: nullcontext())
    monkeypatch.setattr(demo_command, "prepare_database", lambda: migrated_at.append(timezone.now()))
    monkeypatch.setattr(demo_command.serve.Command, "execute", lambda *args, **options: None)
    call_command("demo")
    assert timezone.now() - migrated_at[0] < timedelta(minutes=5)


def test_a_real_installation_has_no_demo(client, db):
    assert client.get("/demo/x/admin").status_code == 404
    with pytest.raises(CommandError, match="real data"):
        call_command("demo")


def test_verify_case_needs_no_settings(beside_a_real_one):
    (beside_a_real_one.folder / "case.zip").write_text("not a case file")
    done = beside_a_real_one.run("verify-case", "case.zip", "--public-key", "00" * 32, check=False)
    assert (done.returncode, done.stdout.split(":")[0]) == (1, "FAILED")
    assert not (beside_a_real_one.folder / "data").exists()
