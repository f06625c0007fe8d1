"""A LangGraph agent, as recorded and as handed to `niadra replay`. Its model is a stand-in that needs no server."""

import os

os.environ["LANGSMITH_TRACING"] = "false"

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from niadra import Niadra
from niadra.integrations.langchain import replayable
from niadra.integrations.langgraph import NiadraMiddleware

from tests.replay.shop import BUILD, DENIAL, OFFER


@Niadra.tool("retriever")
def retrieve(query):
    return [{"sku": query, "stock": 3}]


@tool
def search(query: str) -> list:
    """Searches the catalogue."""
    return retrieve(query)


class StandIn(BaseChatModel):
    answer: str
    _llm_type = "stand-in"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, **options):
        call = {"id": "call_0", "name": "search", "args": {"query": "kettle"}}
        found = isinstance(messages[-1], ToolMessage)
        message = AIMessage(self.answer) if found else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=message)])


def ask(answer, text, middleware=()):
    agent = create_agent(StandIn(answer=answer), tools=replayable([search]), middleware=middleware)
    return agent.invoke({"messages": [{"role": "user", "content": text}]})["messages"][-1].text


def record(conversation, text):
    with conversation.turn(build=BUILD):
        ask(DENIAL, text, [NiadraMiddleware(conversation, history_tools=False, turns=True)])


def good_agent():
    return lambda given: ask(OFFER, given.text)


def bad_agent():
    return lambda given: ask(DENIAL, given.text)
