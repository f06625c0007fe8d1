"""Audiences, scopes and verification levels, with the limits between them."""

from typing import Literal, get_args

Audience = Literal[
    "customer_agent", "internal_agent", "human", "analyst", "reviewer", "trigger_target", "export"
]
Verification = Literal["V0", "V1", "V2", "V3", "V4", "no_customer"]
Scope = Literal[
    "track",
    "act",
    "context",
    "search",
    "identify",
    "replay",
    "admin",
    "analytics",
    "agent_memory",
    "agent_memory:write",
    "coordinate",
    "state:push",
    "agent_state",
    "identity:link",
]

VERIFICATIONS: tuple[Verification, ...] = get_args(Verification)

DEFAULT_SCOPES: dict[str, tuple[Scope, ...]] = {
    "customer_agent": ("track", "context", "search", "identify"),
    "internal_agent": ("track", "context", "search", "identify", "act"),
    "human": ("context", "search"),
    "analyst": ("analytics",),
}
HIGHEST_CEILING = {"internal_agent": "no_customer", "human": "V4"}


def above(level: str, ceiling: str) -> bool:
    levels: tuple[str, ...] = VERIFICATIONS
    return levels.index(level) > levels.index(ceiling)


def may_hold(audience: str, scope: str) -> bool:
    if scope == "analytics":
        return audience == "analyst"
    return scope != "identity:link" or audience != "customer_agent"
