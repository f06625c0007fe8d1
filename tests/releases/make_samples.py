"""Adds three days of history to an installation with a release's own code, and saves what that release stored.

The samples beside this file are one installation, which each release took over from the one before. To add a
release, unpack it with `git archive`, unpack the newest `.sqlite3.xz` as DATA/console.sqlite3, and run:

    python tests/releases/make_samples.py RELEASE_FOLDER VERSION FIRST_DAY DATA
"""

import lzma
import os
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path
from uuid import uuid4

import django
import time_machine

MASTER_KEY = "the-master-key-of-the-release-samples"
SAMPLES = Path(__file__).resolve().parent


def add_history(version, clock):
    from django.core.management import call_command
    from django.db import connection

    from apps.access.models import User
    from apps.spaces.models import Source
    from tests.otel import spans
    from tests.support.privacy import Officer, ago
    from tests.support.records import message, turn
    from tests.support.world import World

    if User.objects.exists():
        world = World.__new__(World)
        world.admin, world.source = User.objects.earliest("email"), Source.objects.get(name="WhatsApp agent")
        world.agent = world.key("track", "context", "identify", "act", "replay")
    else:
        world = World()
    officer, agent = Officer(world), world.agent

    def converse(name, *texts, sender=agent, **members):
        named = {"conversation_id": f"{name}-{version}"}
        handles = [{"type": "email", "value": f"{name}-{version}@example.com"}]
        sender.send_events(*(message(text, handles=handles, **named) for text in texts))
        assert sender.send(turn(turn_id=f"{name}-{version}", **named, **members)).json()["accepted"]
        return named

    def end_day():
        clock.shift(timedelta(days=1))
        call_command("seal")

    quoted = f"erased-{version}@example.com"
    disputed = converse("disputed", "Onde está meu pedido?", f"Write to {quoted}", args={"to": quoted})
    converse("flagged", "It failed again", flags=["error"], cost={"usd": 0.0125}, task_id=f"task-{version}")
    converse("partial", "Hello", flags=["error"], completeness="partial")
    converse("erased", "I am diabetic", flags=["error"])
    converse("short", "Thanks")
    held = converse("held", "I will sue", flags=["handoff"])
    careless = world.new_source(f"Careless agent {version}")
    converse("dropped", "My diagnosis", sender=world.key("track", source=careless), flags=["error"])
    spans.START, trace = time.time_ns(), uuid4().hex
    traced = [
        spans.agent(conversation=f"traced-{version}", trace=trace),
        spans.tool(trace=trace, error="Timeout"),
    ]
    spans.export(agent, *traced)
    assert agent.post("/v1/turns/promote", disputed | {"reason": "complaint"}).json()["promoted"]
    officer.hold(**held)
    end_day()

    spans.export(agent, spans.chat(trace=trace))
    agent.get(f"/v1/turns/disputed-{version}")
    assert officer.forget(handle={"type": "email", "value": quoted})["status"] == "completed"
    drop = {"source_id": str(careless.id), "since": ago(days=2), "until": ago(), "reason": "Health data"}
    assert officer.api.post("/v1/retention/drops", drop | {"with_messages": True}).status_code == 202
    call_command("retain")
    end_day()

    # The last day stays open, as it is when someone upgrades.
    converse("open", "Still there?", flags=["error"])
    officer.forget(conversation_id=f"partial-{version}")
    case = world.key("admin", "replay").post("/v1/case-files", disputed)
    (SAMPLES / f"{version}.case.zip").write_bytes(case.content)
    call_command("verify")
    call_command("backup", SAMPLES / f"{version}.backup")
    connection.cursor().execute("VACUUM")
    connection.close()
    database = Path(connection.settings_dict["NAME"]).read_bytes()
    (SAMPLES / f"{version}.sqlite3.xz").write_bytes(lzma.compress(database))


if __name__ == "__main__":
    release, version, first_day, data = sys.argv[1:]
    sys.path[0] = release
    os.environ.update(
        DJANGO_SETTINGS_MODULE="niadra_console.settings", NIADRA_DATA_DIR=data, NIADRA_MASTER_KEY=MASTER_KEY
    )
    with time_machine.travel(datetime.fromisoformat(f"{first_day}T12:00Z")) as clock:
        django.setup()
        from django.core.management import call_command
        from django.test.utils import setup_test_environment

        setup_test_environment()
        call_command("seal")
        add_history(version, clock)
