"""Slack's incoming webhooks. Whoever has the URL of one can post to its channel, so that URL is the endpoint's secret.

The document holds only its start, which is what security approves: the host, and for Slack itself the workspace.
"""

import html
import re
from typing import Any

from apps.spaces.documents import SLACK_ADDRESS, WebhookEndpoint

HEADERS = {"content-type": "application/json", "user-agent": "niadra-console"}
_URL = re.compile(f"({SLACK_ADDRESS})" + r"[\w-]+(?:/[\w-]+)*", re.ASCII)


def address_of(secret: str) -> str | None:
    """Returns the part that goes in the document, or None if this is not the URL of an incoming webhook."""
    return found[1] if (found := _URL.fullmatch(secret)) else None


def fits(secret: str, endpoint: WebhookEndpoint) -> bool:
    address = address_of(secret)
    return address == endpoint.url if endpoint.is_slack else not address


def message_of(data: dict[str, Any]) -> dict[str, Any]:
    """With `&`, `<` and `>` escaped and formatting off, a name can neither mention people nor disguise a link."""
    text = "A test message from Niadra Console." if data.get("test") else f"{data['summary']}\n{data['url']}"
    return {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}
