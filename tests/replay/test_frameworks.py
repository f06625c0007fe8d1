"""A complaint about an agent built on a real framework, taken through the real `niadra replay`."""

from importlib import import_module

import pytest
from niadra import phone
from niadra.models.turns import ScenarioFromReport

from tests.replay.support import niadra_replay
from tests.support.agents import sdk_client
from tests.support.records import PHONE


@pytest.mark.parametrize("module", ["langgraph_shop", "openai_agents_shop"])
@pytest.mark.one_database
def test_build_that_repeats_the_complaint_exits_1_and_the_mended_one_0(live_world, module):
    client = sdk_client(live_world.agent.credential, live_world.url)
    with client.conversation("c-1", subject=phone(PHONE), agent_id="shop") as conversation:
        import_module(f"tests.replay.{module}").record(conversation, "Do you have the kettle?")
    assert client.flush(60)
    complaint = ScenarioFromReport(conversation_id="c-1", description="said it was out of stock")
    scenario_id = client.api.scenario_from_report(complaint).scenario_id
    client.close()

    def replay(agent):
        code, verdict = niadra_replay(live_world, scenario_id, agent, module=module)
        assert [(one["completed"], one["divergent_calls"]) for one in verdict["turns"]] == [(5, 0)]
        return code, {one["id"]: one["passed"] for one in verdict["assertions"]}

    holding = {"t1.tool_called.search": 5, "t1.budget": 5}
    assert replay("bad_agent") == (1, holding | {"report.no_denial_with_results": 0})
    assert replay("good_agent") == (0, holding | {"report.no_denial_with_results": 5})
