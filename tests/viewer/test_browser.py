import json
from datetime import UTC, datetime, timedelta
from functools import partial

from playwright.sync_api import expect

from apps.turns.records.details import Failure
from tests.support.browser import layout_faults, screenshot, sign_in
from tests.support.details import add_details, asks_for, detail, keep_prompts, returns, says
from tests.support.records import message, turn

VALUE = {
    "order": 107505301260286111,
    "note": "Inspeção 你好 👍🏽 C:\\users <b>x</b>",
    "items": [{"price": 1.0}],
}


def test_list_turn_comparison_conversation_and_a_checked_file(live_world, new_page):
    claim = {"category": "price", "span": [0, 4], "action": "warn", "verdict": "mismatch"}
    live_world.agent.send_events(message())
    live_world.agent.send(
        turn(turn_id="digests", mode="hash_only", result=VALUE),
        turn(
            turn_id="full", result=VALUE, flags=["handoff"], claims=[claim | {"evidence": {"call_id": "k1"}}]
        ),
        turn(turn_id="plain"),
    )
    page = sign_in(new_page(), live_world.url, live_world.admin)
    turns = f"{live_world.url}/s/acme-sandbox/turns/"
    page.goto(turns)
    for key in "jxjx":
        page.keyboard.press(key)
    screenshot(page, "turns")
    page.get_by_role("button", name="Keep…").click()
    page.get_by_role("button", name="Keep", exact=True).click()
    expect(page.get_by_text("2 turns are kept")).to_be_visible()

    page.goto(f"{turns}full/")
    page.get_by_role("link", name="find_order").click()
    expect(page.locator(".literal").first).to_have_text("107505301260286111")
    expect(page.get_by_text(VALUE["note"])).to_be_visible()
    screenshot(page, "turn")
    page.get_by_role("link", name="Conversation", exact=True).click()
    expect(page.get_by_text("Last activity")).to_be_visible()
    screenshot(page, "conversation")
    page.goto(f"{turns}-/compare/?turn=plain&turn=full")
    expect(page.get_by_text("/order")).to_be_visible()
    screenshot(page, "comparison")

    page.set_viewport_size({"width": 390, "height": 800})
    assert layout_faults(page) == []
    page.goto(f"{turns}digests/", wait_until="networkidle")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    files = {"pretty.json": json.dumps(VALUE, indent=2), "other.json": "{}"}
    page.get_by_label("Choose files").set_input_files(
        [{"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in files.items()]
    )
    expect(page.get_by_text("pretty.json matches the recorded digest: find_order")).to_be_visible()
    expect(page.get_by_text("other.json matches no recorded digest")).to_be_visible()
    assert requests == []
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    screenshot(page, "turn-narrow")


def test_filter_menus_open_on_a_narrow_screen_and_add_up(live_world, new_page):
    live_world.agent.send(
        turn(), turn(flags=["handoff"]), turn(flags=["handoff"], agent={"name": "cobrança"})
    )
    page = sign_in(new_page(), live_world.url, live_world.admin)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{live_world.url}/s/acme-sandbox/turns/")
    for menu, option, rows in (("Flag", "Handoff", 2), ("Agent", "cobrança", 1), ("Time", "Last hour", 1)):
        page.locator(".chip > summary").filter(has_text=menu).click()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        if menu == "Time":
            screenshot(page, "turns-menu")
        with page.expect_navigation():
            page.get_by_role("link", name=option, exact=True).click()
        expect(page.locator("tbody tr")).to_have_count(rows)

    page.set_viewport_size({"width": 1100, "height": 800})
    page.get_by_role("link", name="Clear filters").click()
    page.locator(".chip > summary").filter(has_text="Time").click()
    expect(page.get_by_label("Until")).to_be_in_viewport(ratio=1)


def drop(page, target, path):
    """As the operating system does it: the browser fires `drop` only where the page accepted the drag."""
    target.scroll_into_view_if_needed()
    box, devtools = target.bounding_box(), page.context.new_cdp_session(page)
    drag = {"x": box["x"] + 4, "y": box["y"] + 4}
    drag["data"] = {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", drag | {"type": step})


def test_a_dropped_file_is_checked_where_it_falls_and_not_uploaded(live_world, new_page, tmp_path):
    modes = ("pointer", "hash_only")
    live_world.agent.send(*(turn(turn_id=mode, mode=mode, result=VALUE) for mode in modes))
    saved = tmp_path / "result.json"
    saved.write_text(json.dumps(VALUE, indent=2, ensure_ascii=False), encoding="utf-8-sig")
    page = sign_in(new_page(), live_world.url, live_world.admin)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    for mode in modes:
        page.goto(f"{live_world.url}/s/acme-sandbox/turns/{mode}/#call-1", wait_until="networkidle")
        boxes = page.locator("file-check")
        expect(boxes).to_have_count(3)
        whole_turn, arguments, result = boxes.all()
        requests.clear()
        drop(page, page.get_by_role("heading", level=1), saved)
        expect(whole_turn).to_contain_text("result.json matches the recorded digest: find_order")
        drop(page, arguments, saved)
        expect(arguments.locator(".notice.error")).to_be_visible()
        drop(page, result, saved)
        expect(result.locator(".literal").first).to_have_text("107505301260286111")
        assert requests == []


def test_failed_turn_shows_its_reason_its_timeline_and_what_was_new_in_each_prompt(live_world, new_page):
    keep_prompts(live_world)
    began = datetime.now(UTC) - timedelta(seconds=5)
    model = {"kind": "model", "name": "gpt-4.1", "tokens": {"in": 1200, "cached": 400, "out": 40}}
    documents = [{"id": "refunds.md", "score": 0.91, "content": "Refunds take five working days."}]
    calls = [
        model | {"call_id": "m1", "latency_ms": 600},
        {"call_id": "k1", "kind": "tool", "name": "issue_refund", "status": "error", "latency_ms": 900},
        {"call_id": "k2", "kind": "tool", "name": "search_policy", "latency_ms": 200, "retrieval": True}
        | {"parent_call_id": "k1", "args": "b:1", "result_model": "b:2"},
        model | {"call_id": "m2", "latency_ms": 500},
    ]
    question, answer = "It arrived broken. I want my money back.", "I have refunded $59.90."
    said = [message(question, occurred_at=began.isoformat()), message(answer, role="ai_agent")]
    live_world.agent.send_events(*said)
    record = turn(turn_id="t1", args={"query": "refund"}, result=documents, calls=calls, latency_ms=2000)
    output = {"event_keys": [said[1]["idempotency_key"]]}
    live_world.agent.send(record | {"started_at": began.isoformat(), "output": output})

    span = partial(detail, began=round(began.timestamp() * 10**9))
    first = [says("system", "Be brief. <b>Never</b> mention an error."), says("user", question)]
    second = [*first, asks_for("issue_refund", order="A-1042"), returns('{"error": "503"}')]
    tools = [{"name": "issue_refund", "description": "Refunds an order.", "parameters": {"type": "object"}}]
    add_details(
        live_world,
        "t1",
        span(1, lasts=600, messages=first, tools=tools, output=second[2:3]),
        span(2, "tool", name="issue_refund", at=600, error=Failure("GatewayError", "payments gateway 503")),
        span(3, "tool", name="search_policy", at=700),
        span(4, at=1500, messages=second, tools=tools, output=[says("assistant", answer)]),
    )
    page = sign_in(new_page(), live_world.url, live_world.admin)
    page.goto(f"{live_world.url}/s/acme-sandbox/turns/t1/")
    expect(page.get_by_role("region", name="Why it failed")).to_contain_text("payments gateway 503")
    starts = [bar.get_attribute("x") for bar in page.locator(".duration rect").all()]
    assert starts == ["0.0%", "30.0%", "35.0%", "75.0%"]

    for position in (0, 2, 3):
        page.locator(f"#call-{position} > summary").click()
    expect(page.locator("#call-0").get_by_text("<b>Never</b> mention")).to_be_visible()
    expect(page.get_by_text("Refunds take five working days.")).to_be_visible()
    expect(page.locator("#call-3 .bubble.new")).to_have_count(2)
    expect(page.locator("#call-3").get_by_text(question)).to_be_hidden()
    screenshot(page, "turn-prompts")
    page.set_viewport_size({"width": 390, "height": 800})
    assert layout_faults(page) == []
    screenshot(page, "turn-prompts-narrow")
