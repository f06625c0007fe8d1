"""An OpenAI Agents agent, as recorded and as handed to `niadra replay`. Its model is a stand-in that needs no server."""

import asyncio

from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
from niadra import Niadra
from niadra.integrations.openai_agents import NiadraAgentsMemory
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

from tests.replay.shop import BUILD, DENIAL, OFFER

set_tracing_disabled(True)


@function_tool
@Niadra.tool("search")
def search(query: str) -> list:
    """Searches the catalogue."""
    return [{"sku": query, "stock": 3}]


class StandIn(Model):
    def __init__(self, answer):
        self.answer = answer

    async def get_response(self, system_instructions, input, *arguments, **options):
        if any(item.get("type") == "function_call_output" for item in input):
            text = ResponseOutputText(type="output_text", text=self.answer, annotations=[])
            item = ResponseOutputMessage(
                id="m1", type="message", role="assistant", status="completed", content=[text]
            )
        else:
            item = ResponseFunctionToolCall(
                type="function_call", call_id="call_0", name="search", arguments='{"query": "kettle"}'
            )
        return ModelResponse(output=[item], usage=Usage(), response_id=None)

    def stream_response(self, *arguments, **options):
        raise NotImplementedError


async def ask(answer, text, hooks=None):
    agent = Agent(name="Shop", model=StandIn(answer), tools=[search])
    return (await Runner.run(agent, text, hooks=hooks)).final_output


def record(conversation, text):
    with conversation.turn(build=BUILD):
        asyncio.run(
            ask(DENIAL, text, NiadraAgentsMemory(conversation, history_tools=False, turns=True).hooks)
        )


def good_agent():
    return lambda given: ask(OFFER, given.text)


def bad_agent():
    return lambda given: ask(DENIAL, given.text)
