"""Whatever a producer puts in an attribute, its request is answered and its other spans are stored."""

import copy
import json
import random

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

from tests.otel.captured import NAMES, exports_of, items_of, requests_of
from tests.otel.spans import any_value
from tests.otel.stored import records
from tests.support.details import keep_prompts

ODD = [
    None,
    "",
    "\0",
    -1,
    2**63 - 1,
    1.5,
    True,
    [],
    {},
    [[]],
    {"type": []},
    "[" * 2000,
    "x" * 600,
    "null",
    "1e999",
]


def damaged(value, chance):
    """Replaces one member, at any depth of the value's JSON."""
    if isinstance(value, str) and value.startswith(("{", "[")) and chance.random() < 0.9:
        try:
            return json.dumps(damaged(json.loads(value), chance))
        except (ValueError, RecursionError):
            return value
    if isinstance(value, dict | list) and value and chance.random() < 0.8:
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = damaged(value[key], chance)
        return value
    return (
        value[: len(value) // 2]
        if isinstance(value, str) and chance.random() < 0.2
        else copy.deepcopy(chance.choice(ODD))
    )


def test_odd_values_in_real_spans_never_fail_on_our_side(world):
    keep_prompts(world)
    for name in NAMES:
        chance, items = random.Random(name), items_of(exports_of(name))
        for *_, item in items:
            for pair in item.get("attributes", []):
                if chance.random() < 0.2 and "stringValue" in pair["value"]:
                    pair["value"] = as_otlp(damaged(pair["value"]["stringValue"], chance))
        for route, body in requests_of(items):
            response = world.agent.client.generic("POST", route, json.dumps(body), "application/json")
            assert response.status_code == 200, name
    assert len(records()) > len(NAMES)


def as_otlp(value):
    return {} if value is None else MessageToDict(AnyValue(**any_value(value)))
