"""Runs the OpenTelemetry programs of Get started against a real server, each with its real libraries.

Those libraries do not fit in one environment, so this is not part of the usual run:

    PRODUCERS=<the folder of tests.otel.producers.capture> ./run test tests/setup/producers.py

When they pass, their digests are written to `producers.json`. A usual test fails when a program has changed since.
"""

import json
import os
import subprocess
from pathlib import Path

from apps.console.setup.frameworks import FRAMEWORKS
from tests.otel.producers import capture, shop
from tests.setup.support import LAST_RUN, digest_of, stand_in_model

ENVIRONMENTS = {
    "openai": "genai",
    "openinference": "frameworks",
    "openllmetry": "frameworks",
    "pydantic_ai": "frameworks",
    "google_adk": "adk",
    "vercel_6": "node",
    "vercel_7": "node",
}
RECORDED = """
import json
from apps.conversations.selectors import open_message
from apps.turns.models import Turn

for turn in Turn.objects.order_by("id"):
    messages = turn.conversation.messages.order_by("occurred_at")
    events = [open_message(message) for message in messages]
    said = [event.text for event in events if event.kind == "message"]
    customers = sorted({handle.value for event in events for handle in event.handles if "@" in handle.value})
    print(json.dumps([turn.conversation.kind, turn.model_calls, turn.tokens_in, said, customers]))
"""


def command(framework, program, folder):
    home = capture.installed(Path(os.environ["PRODUCERS"]), ENVIRONMENTS[framework])
    if ENVIRONMENTS[framework] != "node":
        (folder / "first_turn.py").write_text(program)
        return [home / "bin/python", "first_turn.py"]
    # The environment has both major versions under other names. The program gets one under the real names.
    packages = {name: name for name in ("@opentelemetry", "@ai-sdk/otel")}
    packages |= {"ai": f"ai{framework[-1]}", "@ai-sdk/openai": f"openai{framework[-1]}"}
    (folder / "node_modules/@ai-sdk").mkdir(parents=True)
    for name, installed in packages.items():
        (folder / "node_modules" / name).symlink_to(home / "node_modules" / installed)
    (folder / "first_turn.mjs").write_text(program)
    return ["node", "first_turn.mjs"]


def test_each_program_records_a_turn_with_its_customer_and_messages(installation, tmp_path_factory):
    # Django's test server will not do, because it cannot read the chunked requests of Node's exporter.
    installation.serve()
    key = installation.start_recording()
    entry = {"source_id": installation.source_id, "content_mode": "stored", "prompts": True}
    installation.configure("recording", {"sources": [entry]})
    with stand_in_model() as model:
        variables = capture.variables(model.url) | {"NIADRA_API_KEY": key}
        for framework in ENVIRONMENTS:
            folder = tmp_path_factory.mktemp(framework)
            run = command(framework, FRAMEWORKS[framework].program(installation.url), folder)
            subprocess.run(run, env=variables, cwd=folder, check=True, timeout=300)
    assert model.exports == []

    turns = map(json.loads, installation.run("shell", "-v0", "-c", RECORDED).stdout.splitlines())
    said = [shop.LAST_QUESTION, shop.SCRIPT[shop.LAST_QUESTION][1]]
    expected = ["conversation", 1, 100, said, [shop.CUSTOMER]]
    assert dict(zip(ENVIRONMENTS, turns, strict=True)) == dict.fromkeys(ENVIRONMENTS, expected)
    LAST_RUN.write_text(json.dumps({name: digest_of(name) for name in ENVIRONMENTS}, indent=2) + "\n")
