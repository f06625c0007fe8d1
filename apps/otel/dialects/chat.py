"""Gives chat messages and tool definitions one shape, whichever model's API or framework shaped them."""

import json
from contextlib import suppress
from typing import Any, Literal

from apps.otel.dialects.activity import Activity, Message
from apps.otel.dialects.attributes import as_dict, as_list, first, is_cut_short, parsed

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "chatbot": "assistant",
    "developer": "system",
    "function": "tool",
}
_TEXT_TYPES = ("text", "input_text", "output_text")
_CALL_TYPES = ("tool_call", "tool-call", "tool_use", "function", "function_call")
_RESPONSE_TYPES = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_MEDIA_TYPES = (
    *("blob", "uri", "file", "binary", "document", "image", "audio", "video"),
    *("image_url", "image-url", "audio-url", "video-url", "document-url"),
    *("input_image", "input_audio", "input_file"),
)
# Google's parts have no type, and hold a file under one of these names.
_MEDIA_MEMBERS = ("inline_data", "inlineData", "file_data", "fileData")

Modality = Literal["image", "audio", "file"]


def text_message(role: str, text: Any) -> Message:
    return message({"role": role, "content": text})


def read_messages(activity: Activity, member: str, sent: Any, role: str) -> None:
    """Adds to the activity's `messages` or `output`. Text that is not a list of messages was said by `role`."""
    value = parsed(sent)
    # Plain text may open a quotation or a bracket too.
    if is_cut_short(value) and value.startswith(("[{", '{"', "[\n")):
        activity.cut.add(member)
        value = _whole_items(value)
    elif type(value) is str and value.startswith("[{"):
        value = _whole_items(value) or value
    elif type(value) is dict and "role" in value:
        value = [value]
    if type(value) is list and (not value or any(type(item) in (dict, str) for item in value)):
        items = [item if type(item) is dict else {"content": item} for item in value]
        getattr(activity, member).extend([message(item, role) for item in items])
    elif sent is not None:
        getattr(activity, member).append(text_message(role, sent))


def read_instructions(activity: Activity, sent: Any) -> None:
    """Must be called after the messages are read. Some producers give the instructions in both places."""
    if sent and not (activity.messages and activity.messages[0]["role"] == "system"):
        activity.messages.insert(0, text_message("system", as_list(sent) or sent))


def message(sent: dict[str, Any], role: str = "user") -> Message:
    role = str(sent.get("role") or role).lower()
    role = _ROLES.get(role, role)
    content = sent.get("parts") or sent.get("content")
    if role == "tool" and "parts" not in sent and type(content) is not list:
        parts = [_response(first(sent, "tool_call_id", "id"), content)]
    elif type(content) is list:
        parts = [part for item in content if (part := _part(item))]
    else:
        parts = [part] if (part := _part(content)) else []
    if "tool_calls" in sent:
        calls = [_call(call) for call in as_list(sent["tool_calls"]) if type(call) is dict]
        parts += [call for call in calls if call not in parts]
    # Anthropic's and Google's APIs return a tool's result to the model in a message from the user.
    if role == "user" and parts and all(part.get("type") == "tool_call_response" for part in parts):
        role = "tool"
    return {"role": role, "parts": parts}


def text_of(said: Message) -> str:
    return "\n".join([part["content"] for part in said["parts"] if part.get("type") == "text"])


def media_of(said: Message) -> Modality | None:
    """The kind of the first file in a message."""
    for part in said["parts"]:
        if part.get("type") == "media":
            return part["modality"]
    return None


def tool_definitions(sent: Any) -> list[dict[str, Any]]:
    tools = [as_dict(tool.get("function")) or tool for tool in map(as_dict, as_list(sent)) if tool]
    return [
        {
            "name": first(tool, "name", "type"),
            "description": tool.get("description"),
            "parameters": parsed(
                first(tool, "parameters", "input_schema", "inputSchema", "parameters_json_schema")
            ),
        }
        for tool in tools
    ]


def _part(sent: Any) -> dict[str, Any] | None:
    if type(sent) is not dict:
        return None if sent is None or sent == "" else {"type": "text", "content": str(sent)}
    kind = sent.get("type")
    if kind in _TEXT_TYPES or (kind is None and (sent.get("text") or sent.get("content"))):
        text = sent.get("content") or sent.get("text")
        kind = "reasoning" if sent.get("thought") else "text"
        return {"type": kind, "content": str(text)} if text else None
    if kind in _CALL_TYPES:
        return _call(sent)
    if kind in _RESPONSE_TYPES:
        identifier = first(sent, "id", "toolCallId", "tool_use_id", "call_id")
        return _response(identifier, first(sent, "response", "result", "output", "content"))
    if kind in ("reasoning", "thinking"):
        return {"type": "reasoning", "content": first(sent, "content", "text", "thinking") or ""}
    if call := as_dict(first(sent, "function_call", "functionCall")):
        return _call(call)
    if response := as_dict(first(sent, "function_response", "functionResponse")):
        return _response(response.get("id"), response.get("response"))
    if kind in (*_MEDIA_TYPES, "media") or first(sent, *_MEDIA_MEMBERS):
        return _media(as_dict(first(sent, *_MEDIA_MEMBERS)) or sent)
    return sent


def _media(sent: dict[str, Any]) -> dict[str, Any]:
    """Only the kind of a file is kept. Its bytes cannot be masked, and its address may be a signed link."""
    described = f"{first(sent, 'modality', 'mime_type', 'mimeType', 'mediaType', 'media_type', 'type')}"
    return {
        "type": "media",
        "modality": next((one for one in ("image", "audio") if one in described), "file"),
    }


def _call(sent: dict[str, Any]) -> dict[str, Any]:
    function = as_dict(sent.get("function")) or sent
    return {
        "type": "tool_call",
        "id": first(sent, "call_id", "id", "toolCallId"),
        "name": first(function, "name", "toolName"),
        "arguments": parsed(first(function, "arguments", "input", "args")),
    }


def _response(identifier: Any, response: Any) -> dict[str, Any]:
    return {"type": "tool_call_response", "id": identifier, "response": parsed(response)}


def _whole_items(start_of_list: str) -> list[Any]:
    """The whole items of a list that is not valid JSON: it was cut short, or has a NaN or half an emoji."""
    items, position, decoder = [], 1, json.JSONDecoder(parse_constant=str)
    with suppress(ValueError, RecursionError):
        while start_of_list.startswith("["):
            item, position = decoder.raw_decode(start_of_list, start_of_list.index("{", position))
            items.append(as_dict(json.dumps(item, ensure_ascii=False).encode(errors="replace").decode()))
    return items
