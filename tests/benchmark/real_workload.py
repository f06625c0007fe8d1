"""Many conversations made from the captures of real producers, each with ids and words of its own."""

import json
import random
import re
from base64 import b64encode
from functools import cache
from itertools import cycle, islice

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.otel.captured import exports_of, items_of
from tests.otel.producers import shop

PRODUCERS = ("openinference-langgraph", "openllmetry-langgraph", "pydantic-ai", "vercel-ai-6", "vercel-ai-7")
# The most that an SDK's batch processor sends at once by default.
BATCH = 512
TEXTS = (*shop.QUESTIONS, *(answer for _tools, answer in shop.SCRIPT.values()), shop.BILLING_QUESTION)
WORDS = re.findall("[a-z]+", " ".join([*TEXTS, shop.POLICY, shop.REFUND_ERROR]).lower())
_IDS = ("traceId", "spanId", "parentSpanId")


@cache
def _template(name):
    """The capture in protobuf, its number of spans, and a pattern for all that differs between conversations."""
    spans = [
        one for one in items_of(exports_of(name)) if not one[3].get("name", "").startswith("create_agent")
    ]
    scopes, ids = {}, set()
    for _route, _resource, scope, span in spans:
        own = {member: bytes.fromhex(span[member]) for member in _IDS if span.get(member)}
        ids.update(own.values())
        span |= {member: b64encode(value).decode() for member, value in own.items()}
        scopes.setdefault(json.dumps(scope), {"scope": scope, "spans": []})["spans"].append(span)
    sent = {"resourceSpans": [{"resource": spans[0][1], "scopeSpans": list(scopes.values())}]}
    body = ParseDict(sent, ExportTraceServiceRequest()).SerializeToString()
    ids |= set(re.findall(rb"(?<=call_)[0-9a-f]{24}|(?<=chatcmpl-)[0-9a-f]{32}", body))
    return body, len(spans), sorted(ids)


def _conversation(name, chance):
    """Each replacement is as long as what it replaces, so the protobuf stays valid."""
    body, spans, ids = _template(name)
    for old in ids:
        body = body.replace(
            old,
            chance.randbytes(len(old)) if len(old) <= 16 else chance.randbytes(len(old) // 2).hex().encode(),
        )
    new = {text: " ".join(chance.choices(WORDS, k=len(text)))[: len(text)] for text in TEXTS}
    new[shop.CONVERSATION] = chance.randbytes(7).hex()
    new[shop.CUSTOMER] = f"{chance.randbytes(4).hex()}@example.com"
    for old, text in new.items():
        body = body.replace(old.encode(), text.encode())
    return body, spans


def make_requests(names, turns, seed):
    """Returns the bodies, and how many turns they hold. Joining two requests in protobuf merges them."""
    chance, bodies, room = random.Random(seed), [], 0
    conversations = turns // len(shop.QUESTIONS)
    for name in islice(cycle(names), conversations):
        body, spans = _conversation(name, chance)
        if spans > room:
            bodies.append(b"")
            room = BATCH
        bodies[-1] += body
        room -= spans
    return bodies, conversations * len(shop.QUESTIONS)
