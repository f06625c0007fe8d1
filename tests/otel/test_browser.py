"""An integrator opens what a real producer sent."""

from playwright.sync_api import expect

from tests.otel.captured import exports_of, items_of, send
from tests.otel.producers import shop
from tests.otel.spans import export, span
from tests.otel.stored import records
from tests.support.browser import screenshot, sign_in
from tests.support.details import keep_prompts


def test_failed_turn_shows_both_sides_and_its_reason_and_the_source_shows_unused_spans(live_world, new_page):
    keep_prompts(live_world)
    send(live_world.agent, items_of(exports_of("openllmetry-langgraph")))
    export(live_world.agent, span(1, {}), producer="opentelemetry.instrumentation.django")
    page = sign_in(new_page(), live_world.url, live_world.admin)

    page.goto(f"{live_world.url}/s/acme-sandbox/turns/{records()[1].turn_id}/")
    question = shop.QUESTIONS[1]
    for text in (question, shop.SCRIPT[question][1], shop.REFUND_ERROR):
        expect(page.get_by_text(text).locator("visible=true").first).to_be_visible()
    screenshot(page, "turn-from-spans")

    page.goto(f"{live_world.url}/s/acme-sandbox/sources/{live_world.source.id}/")
    expect(page.locator(".card", has_text="opentelemetry.instrumentation.django")).to_contain_text(
        "normal for web"
    )
    screenshot(page, "unused-spans")
    page.set_viewport_size({"width": 390, "height": 800})
    screenshot(page, "unused-spans-narrow")
