"""Makes the captures: `python -m tests.otel.producers.capture <folder> [name ...]`.

The libraries do not fit in one environment, so each group of them is installed in the folder, once.
"""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

from tests.otel.producers import shop
from tests.otel.producers.standin import StandIn

HERE = Path(__file__).parent
CAPTURES = HERE.parent / "captures"
FRAMEWORKS = ("langgraph", "openai_client", "anthropic_client", "openai_agents", "llama_index")
# By capture: its environment, then the arguments of `run.py` or of `vercel.mjs`.
PRODUCERS = {
    **{
        f"genai-{where}": ("genai", f"genai_{where}", "openai_client")
        for where in ("logs", "attributes", "details")
    },
    **{
        f"{instrumentation}-{framework.replace('_', '-')}": ("frameworks", instrumentation, framework)
        for instrumentation in ("openinference", "openllmetry")
        for framework in FRAMEWORKS
    },
    "openinference-twice": ("frameworks", "openinference_twice", "langgraph"),
    "pydantic-ai": ("frameworks", "pydantic_ai", "pydantic_ai"),
    "google-adk": ("adk", "adk", "google_adk"),
    "google-adk-content": ("adk", "adk_content", "google_adk"),
    "google-adk-legacy": ("adk", "adk_legacy", "google_adk"),
    "vercel-ai-6": ("node", "6"),
    "vercel-ai-7": ("node", "7"),
}


def variables(url):
    """Every address is the stand-in's, and each library's own telemetry is off."""
    addresses = dict.fromkeys(
        ["OTEL_EXPORTER_OTLP_ENDPOINT", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], url
    )
    addresses |= dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], f"{url}/v1")
    keys = dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"], "unused")
    off = dict.fromkeys(["TRACELOOP_TELEMETRY", "TRACELOOP_METRICS_ENABLED", "LANGSMITH_TRACING"], "false")
    return addresses | keys | off | {"OTEL_SERVICE_NAME": "shop", "PATH": os.environ["PATH"]}


def installed(folder, environment):
    """Returns the environment's own folder, after installing its libraries if they are not there."""
    home = folder / environment
    if environment == "node":
        shutil.copytree(HERE / "node", home, dirs_exist_ok=True)
        if not (home / "node_modules").exists():
            subprocess.run(["npm", "install"], cwd=home, check=True)
    elif not home.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin/pip", "install", "-r", HERE / f"{environment}.txt"], check=True)
    return home


def command(folder, environment, *arguments):
    home = installed(folder, environment)
    if environment == "node":
        facts = {name: value for name, value in vars(shop).items() if name.isupper()}
        return ["node", home / "vercel.mjs", *arguments, json.dumps(facts)]
    return [home / "bin/python", "-m", "tests.otel.producers.run", *arguments]


def without_the_machine(text):
    """Stack traces name the folders that the libraries are in."""
    return re.sub(r"(?:file://|(?<![\w.:/]))/(?:[\w.@+-]+/)+(?=[\w.-]+\.(?:py|m?js|ts)\b)", "", text)


def capture(folder, name):
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        run = command(folder, *PRODUCERS[name])
        subprocess.run(run, env=variables(server.url), cwd=HERE.parents[2], check=True, timeout=300)
        server.shutdown()
    lines = "".join(without_the_machine(json.dumps(export)) + "\n" for export in server.exports)
    (CAPTURES / f"{name}.jsonl.gz").write_bytes(gzip.compress(lines.encode(), mtime=0))


if __name__ == "__main__":
    for name in sys.argv[2:] or PRODUCERS:
        capture(Path(sys.argv[1]).resolve(), name)
