import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import time_machine

from tests.support.installation import ROOT
from tests.support.records import turn

PINS = {"model": "m1", "prompts": {"store": "v3"}}
CALLED = "t1.tool_called.find_order"


def days_later(days):
    return time_machine.travel(datetime.now(UTC) + timedelta(days=days))


def scenario_of(world, *records, **body):
    records = records or [turn()]
    assert world.agent.send(*records).json()["errors"] == []
    turn_ids = [record["turn_id"] for record in records]
    response = world.agent.post("/v1/scenarios", {"name": "Lost order", "turn_ids": turn_ids, **body})
    assert response.status_code == 201, response.json()
    return response.json()


def case_of(world, turn_id, pins=PINS, **body):
    return world.agent.post("/v1/replay/cases", {"turn_id": turn_id, "build": {"pins": pins}, **body})


def report(world, scenario, outcomes="ppppp", pins=PINS, detail=None, divergent_calls=0, **body):
    """An execution for each letter, in which the first assertion passes, fails, is not checked, or the agent crashes.

    The other assertions pass. Spaces part the letters of one turn from those of the next.
    """

    def execution(turn_id, number, letter):
        played = {"scenario_id": scenario["scenario_id"], "turn_id": turn_id, "run": number}
        if letter == "x":
            return played | {"status": "infrastructure_error", "error": "KeyError"}
        checked = [
            {"id": one["id"], "kind": one["kind"], "outcome": "pass"}
            for one in scenario["assertions"]
            if one.get("turn_id") in (None, turn_id)
        ]
        for first in checked[:1]:
            first |= {"outcome": {"p": "pass", "f": "fail", "n": "not_checked"}[letter], "detail": detail}
        return played | {"status": "completed", "assertions": checked, "divergent_calls": divergent_calls}

    results = [
        execution(turn_id, number, letter)
        for turn_id, letters in zip(scenario["turn_ids"], outcomes.split(), strict=False)
        for number, letter in enumerate(letters, 1)
    ]
    run = {"scenario_ids": [scenario["scenario_id"]], "build": {"pins": pins}, "results": results}
    return world.agent.post("/v1/scenario-runs", run | body)


def niadra_replay(world, scenario_id, agent="good_agent", build="BUILD", *options, module="shop"):
    """Runs the SDK's command. Returns its exit code and the scenario's verdict."""
    assert world.url.startswith(("http://127.0.0.1:", "http://localhost:"))
    done = subprocess.run(
        [
            *(Path(sys.executable).with_name("niadra"), "replay", "--scenario", scenario_id),
            *(
                "--agent",
                f"tests.replay.{module}:{agent}",
                "--build",
                f"tests.replay.{module}:{build}",
                *options,
            ),
        ],
        env=os.environ | {"NIADRA_BASE_URL": world.url, "NIADRA_API_KEY": world.agent.credential},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)["scenarios"][0]
