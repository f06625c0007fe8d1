"""The whole job as a newcomer does it: a new installation, a browser, and the snippet that the page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pyotp
from playwright.sync_api import expect

from tests.support.browser import screenshot
from tests.support.world import PASSWORD


def accept_invitation(page, link, email=None):
    page.goto(link)
    if email:
        page.get_by_label("E-mail address").fill(email)
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password again").fill(PASSWORD)
    screenshot(page, "invitation")
    page.get_by_role("button", name="Continue").click()
    page.get_by_label("Authenticator code").fill(
        pyotp.TOTP(page.locator("#authenticator_secret").inner_text()).now()
    )
    screenshot(page, "second-factor")
    page.get_by_role("button", name="Activate").click()
    page.get_by_role("link", name="Continue").click()


def paste_into_a_terminal(script, folder):
    script = script.replace("pip install niadra\n", "")
    assert "NIADRA_BASE_URL=http://127.0.0.1:" in script
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-ec", script], env=os.environ | {"PATH": path}, cwd=folder, capture_output=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_from_an_empty_installation_to_a_turn_in_the_browser(installation, new_page, tmp_path):
    installation.from_template = False
    installation.serve()
    link = re.search(r"one-use link: (\S+)", installation.log.read_text())[1]
    page = new_page()
    accept_invitation(page, link, "admin@example.com")
    assert new_page().goto(link).status == 404

    page.get_by_label("Project name").fill("Customer support")
    screenshot(page, "first-project")
    page.get_by_role("button", name="Create project").click()
    page.get_by_role("button", name="Propose recording").click()
    screenshot(page, "first-diff")
    page.get_by_role("button", name="Approve").click()
    page.get_by_role("button", name="Issue key").click()
    expect(page.get_by_text("Waiting for the first turn")).to_be_visible()
    page.get_by_label("Which framework").select_option(label="LangGraph")
    expect(page.locator("#snippet")).to_contain_text("NiadraMiddleware")
    screenshot(page, "first-framework")
    page.get_by_label("Which framework").select_option(label="No framework")
    expect(page.locator("#snippet")).to_contain_text("find_order")
    paste_into_a_terminal(
        "\n".join(page.locator("#issued-key pre, #snippet pre").all_inner_texts()), tmp_path
    )
    expect(page.get_by_text("has arrived")).to_be_visible()
    expect(page.locator(".steps > .done, .steps > :has(.arrived)")).to_have_count(3)
    screenshot(page, "first-steps")

    page.get_by_role("link", name="Open the turn").click()
    expect(page.get_by_text("find_order").first).to_be_visible()
    expect(page.get_by_text("can be replayed").first).to_be_visible()
    screenshot(page, "first-turn")

    page.goto(f"{installation.url}/s/customer-support/setup/")
    page.get_by_role("button", name="Propose recording").click()
    expect(page.get_by_text("Nobody else can approve")).to_be_visible()
    assert '"ERROR"' not in installation.log.read_text()
