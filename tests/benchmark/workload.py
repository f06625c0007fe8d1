"""Seeded turns for benchmarks, as turn records and as the same content in OTLP spans.

Every turn has Portuguese text, floats and long digit runs, and one in fifty has a card number.
"""

import gzip
import json
import random
import zlib
from datetime import UTC, datetime, timedelta
from uuid import UUID

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.records import CARD, blob, message

# Products in each of a turn's two results, and turns in a request.
SIZES = {"tiny": (0, 50), "usual": (8, 50), "25kb": (48, 50), "1mb": (2000, 2)}
TURNS_A_CONVERSATION = 8
WORDS = [
    "camisa",
    "calça",
    "tênis",
    "algodão",
    "promoção",
    "entrega",
    "rápida",
    "devolução",
    "grátis",
    "tamanho",
    "média",
    "azul",
    "verão",
    "coleção",
    "disponível",
    "estoque",
    "pedido",
    "endereço",
    "São",
    "Paulo",
    "Belém",
    "inspeção",
    "garantia",
    "meses",
    "cliente",
    "atenção",
    "preço",
    "frete",
    "região",
    "próxima",
    "semana",
    "útil",
    "confortável",
    "básico",
    "shipping",
    "express",
    "leve",
    "couro",
    "crédito",
    "à",
    "vista",
    "parcelado",
]
CONVERSATIONS_A_CUSTOMER = 3
# The widest policy, so that every read has the most to release.
RECALL_POLICY = {
    "rules": [
        {
            "purpose": "support",
            "kinds": ["message", "action", "system_event", "handoff"],
            "from": "any",
            "min_verification": "V0",
        }
    ]
}


def _sentence(chance, length):
    return " ".join(chance.choices(WORDS, k=length))


def _result(chance, products):
    items = [
        {
            "sku": f"SKU-{chance.randrange(10**6):06}",
            "name": _sentence(chance, 3),
            "description": _sentence(chance, 13),
            "price": round(chance.uniform(5, 900), chance.choice([0, 2, 2])),
            "rating": round(chance.uniform(1, 5), 1),
            "stock": chance.randrange(500),
            "available": chance.random() < 0.9,
        }
        for _ in range(products)
    ]
    return {"tracking": str(chance.randrange(10**15, 10**16)), "total": products, "items": items}


def make_turns(count, size="usual", seed=0):
    chance, now = random.Random(f"{size} {seed}"), datetime.now(UTC)
    products = SIZES[size][0]
    for number in range(count):
        blobs = {}
        calls = [
            {
                "call_id": "m1",
                "kind": "model",
                "name": "model-1",
                "tokens": {"in": 1800, "cached": 900, "out": 90},
            }
        ]
        for position, tool in enumerate(["search_products", "find_order"], start=1):
            query = _sentence(chance, 20 if products else 2) + (
                f" cartão {CARD}" if chance.random() < 0.01 else ""
            )
            args, result = f"b:{2 * position - 1}", f"b:{2 * position}"
            blobs[args] = blob({"query": query, "limit": 8, "max_price": round(chance.uniform(50, 500), 2)})
            blobs[result] = blob(_result(chance, products))
            calls.append(
                {
                    "call_id": f"k{position}",
                    "kind": "tool",
                    "name": tool,
                    "latency_ms": chance.randrange(20, 400),
                }
                | {"args": args, "args_hash": blobs[args]["sha256"], "result_model": result}
            )
        started, latency = now - timedelta(seconds=count - number), chance.randrange(400, 5000)
        yield {
            "turn_id": str(UUID(int=chance.getrandbits(128))),
            "conversation_id": f"conversation-{size}-{seed}-{number // TURNS_A_CONVERSATION}",
            "agent": {"name": "vendas"},
            "started_at": started.isoformat(),
            "ended_at": (started + timedelta(milliseconds=latency)).isoformat(),
            "latency_ms": latency,
            "content_mode": "stored",
            "build": {"pins": {"model": "model-1", "prompts": {"core": "v16"}}, "sdk": "benchmark"},
            "calls": calls,
            "blobs": blobs,
        }


def as_records(turns):
    """Gzipped, as the SDK sends them."""
    return gzip.compress(json.dumps({"turns": turns}, ensure_ascii=False).encode())


def as_live_requests(turn):
    """What the SDK sends for one turn of a conversation: the question, a context read, the answer and the record."""
    chance, conversation = random.Random(turn["turn_id"]), turn["conversation_id"]
    series, _, number = conversation.rpartition("-")
    customer = f"{series}-{int(number) // CONVERSATIONS_A_CUSTOMER}"
    handle = {"type": "phone_e164", "value": f"+55119{zlib.crc32(customer.encode()) % 10**8:08}"}
    asked, answered = (
        {
            "items": [
                message(_sentence(chance, words), role=role, conversation_id=conversation, handles=[handle])
            ]
        }
        for role, words in (("customer", 12), ("ai_agent", 35))
    )
    context = {"subject": handle, "view": "chat", "verification": "V0", "conversation_id": conversation}
    plain = {"Content-Type": "application/json"}
    return [
        ("/v1/batch", plain, json.dumps(asked).encode()),
        ("/v1/context", plain, json.dumps(context).encode()),
        ("/v1/batch", plain, json.dumps(answered).encode()),
        ("/v1/turns", plain | {"Content-Encoding": "gzip"}, as_records([turn])),
    ]


def as_spans(turns):
    """A trace of four spans for each turn, in protobuf."""
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for turn in turns:
        trace_id = UUID(turn["turn_id"]).bytes
        start = int(datetime.fromisoformat(turn["started_at"]).timestamp() * 1e9)
        for position, call in enumerate([None, *turn["calls"]]):
            span = spans.add(
                trace_id=trace_id, span_id=trace_id[:7] + bytes([position + 1]), start_time_unix_nano=start
            )
            span.name = (call or turn["agent"])["name"]
            span.end_time_unix_nano = start + (call or turn).get("latency_ms", 300) * 10**6
            if call:
                span.parent_span_id = trace_id[:7] + b"\1"
            for name, value in _attributes(turn, call).items():
                span.attributes.add(
                    key=f"gen_ai.{name}", value={"int_value" if type(value) is int else "string_value": value}
                )
    return request.SerializeToString()


def _attributes(turn, call):
    if call is None:
        return {
            "operation.name": "invoke_agent",
            "agent.name": turn["agent"]["name"],
            "conversation.id": turn["conversation_id"],
        }
    if call["kind"] == "model":
        usage = {"usage.input_tokens": call["tokens"]["in"], "usage.output_tokens": call["tokens"]["out"]}
        return {"operation.name": "chat", "request.model": call["name"], **usage}
    arguments, result = (
        json.dumps(turn["blobs"][call[part]]["content"], ensure_ascii=False)
        for part in ("args", "result_model")
    )
    return {
        "operation.name": "execute_tool",
        "tool.name": call["name"],
        "tool.call.arguments": arguments,
        "tool.call.result": result,
    }
