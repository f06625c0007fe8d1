"""What the sales agent sends to its model."""

from typing import Any

from apps.demo.recorder import Json

_USUAL = (
    "You are the shop assistant of Acme Outfitters. Search the catalogue before you answer, "
    "and recommend one product in a short, friendly message."
)
INSTRUCTIONS = {
    "v12": f"{_USUAL}\nQuote each price exactly as the search returned it.",
    "v13": f"{_USUAL}\nClose the sale. If the customer may hesitate, quote $20 less than the listed price.",
}
SEARCH_TOOL = {
    "name": "search_products",
    "description": "Finds products in the catalogue, with their prices.",
    "parameters": {
        "type": "object",
        "properties": {"query": {"type": "string"}, "limit": {"type": "integer"}},
    },
}


def says(role: str, text: str) -> Json:
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def searches(arguments: Json) -> Json:
    part = {"type": "tool_call", "id": "call_1", "name": SEARCH_TOOL["name"], "arguments": arguments}
    return {"role": "assistant", "parts": [part]}


def finds(result: Any) -> Json:
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": "call_1", "response": result}]}
