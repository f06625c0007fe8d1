"""The shop's agent in each framework. Each function returns one that answers a message of the customer's."""

import asyncio
import json

from tests.otel.producers import shop
from tests.otel.producers.shop import (
    BILLING_INSTRUCTIONS,
    CONVERSATION,
    CUSTOMER,
    INSTRUCTIONS,
    LAST_QUESTION,
    MODEL,
)

TOOLS = [shop.lookup_order, shop.search_policy, shop.issue_refund]
PARAMETERS = {
    "lookup_order": "order_id",
    "search_policy": "query",
    "issue_refund": "order_id",
    "ask_billing": "question",
}
SCHEMAS = {
    name: {"type": "object", "properties": {parameter: {"type": "string"}}}
    for name, parameter in PARAMETERS.items()
}


def run_tool(name, arguments, ask_billing):
    try:
        return ask_billing(**arguments) if name == "ask_billing" else getattr(shop, name)(**arguments)
    except RuntimeError as error:
        return f"Error: {error}"


def openai_client():
    from openai import OpenAI

    create, history = OpenAI().chat.completions.create, [{"role": "system", "content": INSTRUCTIONS}]
    tools = [
        {"type": "function", "function": {"name": name, "parameters": SCHEMAS[name]}} for name in SCHEMAS
    ]

    def ask_billing(question):
        messages = [
            {"role": "system", "content": BILLING_INSTRUCTIONS},
            {"role": "user", "content": question},
        ]
        return create(model=MODEL, messages=messages).choices[0].message.content

    def answer(question):
        history.append({"role": "user", "content": question})
        if question == LAST_QUESTION:
            options = {"stream": True, "stream_options": {"include_usage": True}}
            return list(create(model=MODEL, messages=history, tools=tools, **options))
        while True:
            message = create(model=MODEL, messages=history, tools=tools).choices[0].message
            history.append(message.model_dump(exclude_none=True))
            if not message.tool_calls:
                return message.content
            for call in message.tool_calls:
                result = run_tool(call.function.name, json.loads(call.function.arguments), ask_billing)
                history.append({"role": "tool", "tool_call_id": call.id, "content": result})

    return answer


def anthropic_client():
    from anthropic import Anthropic

    client, history = Anthropic(), []
    tools = [{"name": name, "input_schema": schema} for name, schema in SCHEMAS.items()]

    def create(**request):
        return client.messages.create(model=MODEL, max_tokens=100, **request)

    def ask_billing(question):
        messages = [{"role": "user", "content": question}]
        return create(system=BILLING_INSTRUCTIONS, messages=messages).content[0].text

    def answer(question):
        history.append({"role": "user", "content": question})
        if question == LAST_QUESTION:
            return list(create(system=INSTRUCTIONS, messages=history, tools=tools, stream=True))
        while True:
            [block] = create(system=INSTRUCTIONS, messages=history, tools=tools).content
            history.append({"role": "assistant", "content": [block]})
            if block.type == "text":
                return block.text
            result = run_tool(block.name, block.input, ask_billing)
            content = [{"type": "tool_result", "tool_use_id": block.id, "content": result}]
            history.append({"role": "user", "content": content})

    return answer


def langgraph():
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_tool_call
    from langchain_core.documents import Document
    from langchain_core.messages import ToolMessage
    from langchain_core.retrievers import BaseRetriever
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    class Policies(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(shop.POLICY, id="policy-7", metadata={"page": 2})]

    @wrap_tool_call
    def report_errors(request, handler):
        try:
            return handler(request)
        except RuntimeError as error:
            return ToolMessage(f"Error: {error}", tool_call_id=request.tool_call["id"])

    def search_policy(query: str) -> str:
        """Search the shop's policies."""
        return Policies().invoke(query)[0].page_content

    def ask_billing(question: str) -> str:
        """Ask the billing agent."""
        return billing.invoke({"messages": [{"role": "user", "content": question}]})["messages"][-1].content

    model = ChatOpenAI(model=MODEL, stream_usage=True)
    billing = create_agent(model, name="billing", system_prompt=BILLING_INSTRUCTIONS)
    support = create_agent(
        model,
        [shop.lookup_order, search_policy, shop.issue_refund, ask_billing],
        name="support",
        system_prompt=INSTRUCTIONS,
        middleware=[report_errors],
        checkpointer=InMemorySaver(),
    )

    def answer(question):
        request = {"messages": [{"role": "user", "content": question}]}
        config = {"configurable": {"thread_id": CONVERSATION}}
        if question == LAST_QUESTION:
            return list(support.stream(request, config, stream_mode="messages"))
        return support.invoke(request, config)

    return answer


def openai_agents():
    from agents import Agent, Runner, SQLiteSession, function_tool

    @function_tool
    async def ask_billing(question: str) -> str:
        """Ask the billing agent."""
        return (await Runner.run(billing, question)).final_output

    billing = Agent("billing", instructions=BILLING_INSTRUCTIONS, model=MODEL)
    tools = [*map(function_tool, TOOLS), ask_billing]
    support = Agent("support", instructions=INSTRUCTIONS, model=MODEL, tools=tools)
    session, loop = SQLiteSession(CONVERSATION), asyncio.new_event_loop()

    async def answer(question):
        if question == LAST_QUESTION:
            events = Runner.run_streamed(support, question, session=session).stream_events()
            return [event async for event in events]
        return await Runner.run(support, question, session=session)

    return lambda question: loop.run_until_complete(answer(question))


def llama_index():
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.memory import ChatMemoryBuffer
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeWithScore, TextNode
    from llama_index.llms.openai import OpenAI

    class Policies(BaseRetriever):
        def _retrieve(self, query_bundle):
            return [NodeWithScore(node=TextNode(text=shop.POLICY, id_="policy-7"), score=0.9)]

    async def search_policy(query: str) -> str:
        """Search the shop's policies."""
        return Policies().retrieve(query)[0].text

    async def ask_billing(question: str) -> str:
        """Ask the billing agent."""
        return str(await billing.run(question))

    model = OpenAI(model=MODEL)
    billing = FunctionAgent(name="billing", llm=model, system_prompt=BILLING_INSTRUCTIONS)
    tools = [shop.lookup_order, search_policy, shop.issue_refund, ask_billing]
    support = FunctionAgent(name="support", llm=model, system_prompt=INSTRUCTIONS, tools=tools)
    # The default tokenizer would be downloaded.
    memory, loop = ChatMemoryBuffer(token_limit=10_000, tokenizer_fn=str.split), asyncio.new_event_loop()

    async def answer(question):
        return await support.run(question, memory=memory)

    return lambda question: loop.run_until_complete(answer(question))


def pydantic_ai():
    from pydantic_ai import Agent, ModelRetry

    def issue_refund(order_id: str) -> str:
        """Refund an order."""
        raise ModelRetry(shop.REFUND_ERROR)

    async def ask_billing(question: str) -> str:
        """Ask the billing agent."""
        return (await billing.run(question)).output

    model = f"openai-chat:{MODEL}"
    billing = Agent(model, name="billing", instructions=BILLING_INSTRUCTIONS)
    tools = [shop.lookup_order, shop.search_policy, issue_refund, ask_billing]
    support = Agent(model, name="support", instructions=INSTRUCTIONS, tools=tools)
    history, loop = [], asyncio.new_event_loop()

    async def answer(question):
        options = {"message_history": history, "conversation_id": CONVERSATION}
        if question == LAST_QUESTION:
            async with support.run_stream(question, **options) as stream:
                return await stream.get_output()
        history[:] = (await support.run(question, **options)).all_messages()
        return None

    return lambda question: loop.run_until_complete(answer(question))


def google_adk():
    from google.adk.agents import Agent, RunConfig
    from google.adk.agents.run_config import StreamingMode
    from google.adk.models import Gemini
    from google.adk.runners import InMemoryRunner
    from google.adk.tools.agent_tool import AgentTool
    from google.genai.types import Content, Part
    from pydantic import create_model

    model = Gemini(model=MODEL)
    billing = Agent(
        name="ask_billing",
        model=model,
        instruction=BILLING_INSTRUCTIONS,
        input_schema=create_model("Question", question=str),
    )
    support = Agent(
        name="support",
        model=model,
        instruction=INSTRUCTIONS,
        tools=[*TOOLS, AgentTool(billing)],
        on_tool_error_callback=lambda tool, args, tool_context, error: {"error": str(error)},
    )
    runner, loop = InMemoryRunner(support, app_name="shop"), asyncio.new_event_loop()
    session = {"user_id": CUSTOMER, "session_id": CONVERSATION}
    loop.run_until_complete(runner.session_service.create_session(app_name="shop", **session))

    async def answer(question):
        mode = StreamingMode.SSE if question == LAST_QUESTION else StreamingMode.NONE
        message = Content(role="user", parts=[Part(text=question)])
        events = runner.run_async(new_message=message, run_config=RunConfig(streaming_mode=mode), **session)
        return [event async for event in events]

    return lambda question: loop.run_until_complete(answer(question))
