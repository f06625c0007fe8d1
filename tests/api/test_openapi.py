import re
import subprocess
import sys

import pytest
from drf_spectacular.validation import validate_schema

from tests.access.test_routes import API
from tests.support.browser import screenshot
from tests.support.records import message, turn


def test_document_is_valid_and_covers_every_route(client):
    document = client.get("/v1/openapi.json").json()
    validate_schema(document)
    operations = {
        (method.upper(), path): operation
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
    assert set(operations) == {(method, re.sub(r"<\w+:(\w+)>", r"{\1}", route)) for method, route in API}
    assert [place for place, operation in operations.items() if not operation["summary"]] == []


def test_reference_page_links_a_route_to_its_shape(live_server, new_page):
    page = new_page()
    page.goto(f"{live_server.url}/api/")
    page.get_by_text("/v1/turns/promote").click()
    screenshot(page, "api-reference")
    page.get_by_role("link", name="PromoteRequest").click()
    assert "conversation_id" in page.locator(":target").inner_text()


# It is slow, so it runs on the database that refuses more.
@pytest.mark.postgresql
def test_generated_requests_find_no_server_error(installation):
    installation.env["NIADRA_RATE_LIMIT"] = "100000"
    installation.serve("--no-jobs")
    key = installation.start_recording("track", "act", "identify", "context", "replay")
    installation.client(key).post("/v1/turns", json={"turns": [turn(turn_id="t1")]}).raise_for_status()
    installation.client(key).post("/v1/batch", json={"items": [message()]}).raise_for_status()
    # Real ids take the generated requests past the first 404.
    (installation.folder / "schemathesis.toml").write_text(
        f'[parameters]\nspace_id = "{installation.space_id}"\nsource_id = "{installation.source_id}"\nturn_id = "t1"\n'
    )
    senders = r"^/v1/(turns|batch|context|otel/.*|sdk/.*|sources/me)$"
    for authorization, selection in (
        (f"Bearer {key}", "--include-path-regex"),
        (installation.admin.headers["Authorization"], "--exclude-path-regex"),
    ):
        command = [
            sys.executable,
            "-m",
            "schemathesis.cli",
            "run",
            f"{installation.url}/v1/openapi.json",
            selection,
            senders,
        ]
        options = "--seed 1 --max-examples 12 --phases fuzzing --no-shrink --suppress-health-check all --max-redirects 0"
        checks = [
            "--checks",
            "not_a_server_error,response_schema_conformance",
            "--header",
            f"Authorization: {authorization}",
        ]
        done = subprocess.run(
            [*command, *options.split(), *checks], cwd=installation.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr + installation.log.read_text()[-3000:]
        assert re.search(r"[1-9]\d* generated", done.stdout)


def test_the_reference_shows_code_as_code_and_is_linked(world):
    pages = world.pages()
    shown = pages.get("/api/").text
    assert "`" not in shown
    assert "<code>grace_seconds</code> more" in shown
    assert 'href="/api/"' in pages.get("/account/tokens/").text
