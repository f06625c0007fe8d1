"""A server on loopback that plays the model, in four vendors' protocols, and collects what is exported."""

import gzip
import json
from base64 import b64decode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.otel.producers.shop import BILLING_ANSWER, BILLING_QUESTION, MODEL, SCRIPT

SNAPSHOT = f"{MODEL}-2025-04-14"
EXPORTS = {"/v1/traces": ExportTraceServiceRequest, "/v1/logs": ExportLogsServiceRequest}
RESULT_MARKS = ('"role": "tool"', '"function_call_output"', '"tool_result"', '"functionResponse"')


def next_step(history):
    """The tool that the script asks for next, as (id, name, arguments), or else its answer."""
    text = json.dumps(history)
    question = max(SCRIPT, key=text.rfind)
    if question not in text:
        assert BILLING_QUESTION in text
        return None, BILLING_ANSWER
    tools, answer = SCRIPT[question]
    done = sum(text[text.rfind(question) :].count(mark) for mark in RESULT_MARKS)
    return ((f"call_{uuid4().hex[:24]}", *tools[done]), None) if done < len(tools) else (None, answer)


def chat_completions(asked):
    tool, answer = next_step(asked["messages"])
    message = {"role": "assistant", "content": answer}
    if tool:
        function = {"name": tool[1], "arguments": json.dumps(tool[2])}
        message["tool_calls"] = [{"index": 0, "id": tool[0], "type": "function", "function": function}]
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    usage["prompt_tokens_details"] = {"cached_tokens": 40}
    head = {"id": f"chatcmpl-{uuid4().hex}", "created": 1, "model": SNAPSHOT}
    ending = {"index": 0, "finish_reason": "tool_calls" if tool else "stop"}
    if not asked.get("stream"):
        return head | {
            "object": "chat.completion",
            "choices": [ending | {"message": message}],
            "usage": usage,
        }
    head["object"] = "chat.completion.chunk"
    return [
        head | {"choices": [{"index": 0, "delta": message}]},
        head | {"choices": [ending | {"delta": {}}], "usage": usage},
    ]


def responses(asked):
    tool, answer = next_step(asked["input"])
    item = {"id": f"item_{uuid4().hex}", "status": "completed"}
    if tool:
        item |= {
            "type": "function_call",
            "call_id": tool[0],
            "name": tool[1],
            "arguments": json.dumps(tool[2]),
        }
    else:
        content = [{"type": "output_text", "text": answer, "annotations": []}]
        item |= {"type": "message", "role": "assistant", "content": content}
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    usage["input_tokens_details"] = {"cached_tokens": 40, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    response = {"id": f"resp_{uuid4().hex}", "object": "response", "created_at": 1, "model": SNAPSHOT}
    response |= {"status": "completed", "output": [item], "usage": usage, "parallel_tool_calls": True}
    response |= {
        "instructions": asked.get("instructions"),
        "tools": asked.get("tools", []),
        "tool_choice": "auto",
    }
    completed = {"type": "response.completed", "sequence_number": 0, "response": response}
    return [completed] if asked.get("stream") else response


def anthropic_messages(asked):
    tool, answer = next_step(asked["messages"])
    # Anthropic counts the tokens that it read from its cache, or wrote to it, apart from the others.
    usage = {"input_tokens": 50, "cache_read_input_tokens": 40, "cache_creation_input_tokens": 10}
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": SNAPSHOT}
    if not asked.get("stream"):
        block = {"type": "text", "text": answer}
        if tool:
            block = {"type": "tool_use", "id": tool[0], "name": tool[1], "input": tool[2]}
        ending = {"stop_reason": "tool_use" if tool else "end_turn", "usage": usage | {"output_tokens": 20}}
        return message | ending | {"content": [block]}
    return [
        {
            "type": "message_start",
            "message": message | {"content": [], "usage": usage | {"output_tokens": 0}},
        },
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": answer}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]


def gemini(asked):
    tool, answer = next_step(asked["contents"])
    part = {"functionCall": {"name": tool[1], "args": tool[2]}} if tool else {"text": answer}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 20, "cachedContentTokenCount": 40}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": SNAPSHOT}


PROTOCOLS = {
    "/chat/completions": chat_completions,
    "/responses": responses,
    "/messages": anthropic_messages,
    ":generateContent": gemini,
    ":streamGenerateContent": lambda asked: [gemini(asked)],
}


def with_hex_ids(member):
    """OTLP's JSON differs from protobuf's in how it writes ids."""
    ids = member.keys() & {"traceId", "spanId", "parentSpanId"}
    return member | {name: b64decode(member[name]).hex() for name in ids}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, path = self.read_body(), self.path.partition("?")[0]
        if path in EXPORTS:
            self.server.exports.append(self.as_json(EXPORTS[path], body))
            return self.answer(self.headers["Content-Type"], "")
        play = next((play for ending, play in PROTOCOLS.items() if path.endswith(ending)), None)
        answer = play(json.loads(body)) if play else {}
        if isinstance(answer, dict):
            return self.answer("application/json", json.dumps(answer))
        events = (f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in answer)
        stream = "".join(events).replace("event: message\n", "")
        return self.answer("text/event-stream", stream)

    def read_body(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        return gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body

    def as_json(self, kind, body):
        if "json" in self.headers["Content-Type"]:
            return json.loads(body)
        export = MessageToDict(kind.FromString(body), use_integers_for_enums=True)
        return json.loads(json.dumps(export), object_hook=with_hex_ids)

    def answer(self, content_type, text):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


class StandIn(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.exports = []
