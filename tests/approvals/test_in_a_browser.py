from playwright.sync_api import expect

from apps.approvals import consequences
from tests.approvals.diffs import modes
from tests.support.browser import screenshot, sign_in
from tests.support.records import turn


def submit(page, reason, button="Propose change"):
    page.get_by_label("Reason").fill(reason)
    page.get_by_role("button", name=button).click()
    expect(page.get_by_role("heading", name=reason)).to_be_visible()
    return page.url


def approve(reviewer, url):
    reviewer.goto(url)
    reviewer.get_by_role("button", name="Approve").click()
    expect(reviewer.get_by_text("The change is in force")).to_be_visible()


def test_a_loosening_change_a_stale_one_and_a_rollback(live_world, new_page, monkeypatch):
    # As in a large space, consequences load after the page.
    monkeypatch.setattr(consequences, "FEW_TURNS", 5)
    world, space = live_world, live_world.production
    source, voice = (world.new_source(name, space=space) for name in ("WhatsApp agent", "Voice agent"))
    world.configure("features", space=space, enabled=["turns"])
    world.configure("recording", space=space, content_mode="hash_only", sources=modes((voice, "pointer")))
    agent = world.key("track", source=source)
    agent.send(*(turn(mode="hash_only", flags=["error"]) for _ in range(12)))
    integrator, reviewer = (
        sign_in(new_page(), world.url, world.person(role)) for role in ("integration", "security")
    )
    recording = f"{world.url}/s/acme/recording/"

    integrator.goto(recording)
    integrator.get_by_label("Days that kept turns stay").fill("45")
    integrator.get_by_role("button", name="Add a tool").click()
    integrator.get_by_label("Tool", exact=True).last.fill("find_order")
    integrator.get_by_label("Arguments to drop").last.fill("/request_id")
    retention = submit(integrator, "Disputes take six weeks")

    integrator.goto(recording)
    set_up = integrator.get_by_text("niadra.turns.store(")
    expect(set_up).to_be_visible()
    integrator.get_by_label("Voice agent").select_option("")
    expect(set_up).to_be_hidden()
    expect(integrator.get_by_text("Security need not approve")).to_be_visible()
    integrator.get_by_label("Voice agent").select_option("pointer")
    integrator.get_by_label("WhatsApp agent").select_option("stored")
    expect(integrator.get_by_text("Security must approve this")).to_be_visible()
    screenshot(integrator, "recording")
    loosening = submit(integrator, "Replay the refund complaints")
    expect(integrator.get_by_role("button", name="Approve")).to_have_count(0)

    reviewer.goto(f"{world.url}/s/acme-sandbox/")
    reviewer.get_by_role("link", name="Approvals 2").click()
    screenshot(reviewer, "inbox")
    reviewer.get_by_role("link", name="Replay the refund complaints").click()
    expect(reviewer.locator(".changes")).to_contain_text("digests only (the default) → full values")
    expect(reviewer.locator("#consequences")).to_contain_text("from about 0 to 12 a day")
    reviewer.get_by_label("Comment").fill("Fine until the complaints are closed.")
    reviewer.get_by_role("button", name="Add comment").click()
    expect(reviewer.locator(".activity")).to_contain_text("Fine until")
    reviewer.get_by_text("Raw JSON diff").click()
    screenshot(reviewer, "diff")
    assert agent.send(turn()).status_code == 207
    approve(reviewer, loosening)
    assert agent.send(turn()).status_code == 200

    integrator.goto(retention)
    expect(integrator.get_by_text("it can no longer apply")).to_be_visible()
    screenshot(integrator, "diff-stale")
    integrator.get_by_role("button", name="Propose again").click()
    expect(integrator.get_by_text("Proposed again, on the current version")).to_be_visible()
    approve(reviewer, integrator.url)
    screenshot(reviewer, "diff-applied")
    in_force = world.production.recording
    assert (in_force.kept_days, in_force.mode_of(source.id)) == (45, "stored")
    assert in_force.normalizers == {"find_order": ["/request_id"]}

    integrator.goto(f"{world.url}/s/acme/diffs/history/")
    screenshot(integrator, "history")
    integrator.get_by_role("link", name="Compare version 2").click()
    expect(integrator.locator(".changes")).to_contain_text("30 days → 45 days")
    screenshot(integrator, "compare")
    integrator.go_back()
    integrator.get_by_role("link", name="Restore version 2").click()
    screenshot(integrator, "restore")
    reviewer.goto(submit(integrator, "The complaints are closed", "Propose rollback"))
    expect(reviewer.locator("#consequences")).to_contain_text("WhatsApp agent would begin to be refused")
    screenshot(reviewer, "diff-rollback")
    reviewer.set_viewport_size({"width": 390, "height": 800})
    assert reviewer.evaluate("document.documentElement.scrollWidth") == 390
    approve(reviewer, reviewer.url)
    assert agent.send(turn()).status_code == 207
    assert world.production.recording.kept_days == 30

    integrator.goto(f"{world.url}/s/acme-sandbox/features/")
    screenshot(integrator, "features")
    integrator.get_by_role("link", name="Propose for production").click()
    screenshot(integrator, "from-sandbox")
    submit(integrator, "The feed works in the sandbox", "Propose for production")
    integrator.goto(f"{world.url}/s/acme/diffs/all/")
    screenshot(integrator, "all-changes")
