"""Says which roles and key scopes allow each action. Pages and API routes both use this table.

The `admin` role is allowed every action that is open to people.
"""

from dataclasses import dataclass
from enum import Enum, auto

from django.db import models
from django.utils.translation import gettext_lazy as _


class Role(models.TextChoices):
    ADMIN = "admin", _("Admin")
    SECURITY = "security", _("Security")
    INTEGRATION = "integration", _("Integration")
    REVIEW = "review", _("Review")
    ANALYSIS = "analysis", _("Analysis")
    VENDOR = "vendor", _("Vendor")


APPROVING_ROLES = frozenset({"security", "admin"})
# These can propose or approve a sensitive change. Under the two-person rule, giving one takes a request.
GUARDED_ROLES = APPROVING_ROLES | {"integration"}
SERVICE_ROLES = frozenset({"integration", "analysis"})

ROLE_DESCRIPTIONS = {
    "admin": _("Manages projects, people, sources and keys, and can do what every other role can."),
    "security": _("Approves sensitive changes, revokes, holds, erases and reads receipts."),
    "integration": _("Chooses what each source records, reads turns and runs scenarios."),
    "review": _("Finds a conversation and keeps it. Reads one only if security grants that."),
    "analysis": _("Sees totals and cost, and sets prices."),
    "vendor": _("Sees only its own sources and their totals."),
}


class Action(Enum):
    IDENTIFY_KEY = auto()
    SEND_TURNS = auto()
    SEND_EVENTS = auto()
    READ_CONTEXT = auto()
    NAVIGATE_HISTORY = auto()
    SIMULATE_POLICY = auto()
    ENTER = auto()
    READ_PEOPLE = auto()
    REVIEW_ACCESS = auto()
    MANAGE_ORGANISATION = auto()
    READ_ORGANISATION_RECEIPTS = auto()
    TAKE_PART_IN_REQUESTS = auto()
    DECIDE_REQUESTS = auto()
    CHANGE_SOURCES = auto()
    READ_SOURCES = auto()
    READ_KEYS = auto()
    CONFIGURE = auto()
    CONFIGURE_RECORDING = auto()
    MANAGE_WEBHOOKS = auto()
    READ_FEED = auto()
    REVOKE = auto()
    REVOKE_KEYS = auto()
    READ_RECEIPTS = auto()
    HOLD_AND_ERASE = auto()
    EXPORT_CASE = auto()
    READ_TURNS = auto()
    REPLAY = auto()
    LOOK_UP = auto()
    PROMOTE = auto()
    ASK_TO_READ = auto()
    GRANT_READING = auto()
    SCORE = auto()
    READ_TOTALS = auto()
    READ_ALERTS = auto()
    MEASURE = auto()


@dataclass(frozen=True)
class Rule:
    # If this is empty, only source keys can take the action.
    roles: frozenset[str] = frozenset()
    sandbox_roles: frozenset[str] = frozenset()
    # A key needs every scope of any one entry. With no entries, only people can take the action.
    scopes: tuple[frozenset[str], ...] = ()
    # The role must be held on the whole organisation, not on one space.
    organisation_wide: bool = False


def _rule(roles: str = "", *scopes: str, sandbox: str = "", organisation_wide: bool = False) -> Rule:
    return Rule(
        roles=frozenset([*roles.split(), "admin"] if roles else []),
        sandbox_roles=frozenset(sandbox.split()),
        scopes=tuple(frozenset(entry.split()) for entry in scopes),
        organisation_wide=organisation_wide,
    )


_ANY_KEY = ""

RULES = {
    Action.IDENTIFY_KEY: _rule("", _ANY_KEY),
    Action.SEND_TURNS: _rule("", "track"),
    Action.SEND_EVENTS: _rule("", "track", "act", "identify"),
    Action.READ_CONTEXT: _rule("", "context"),
    Action.NAVIGATE_HISTORY: _rule("", "search"),
    Action.SIMULATE_POLICY: _rule("integration security"),
    Action.ENTER: _rule("security integration review analysis vendor"),
    Action.READ_PEOPLE: _rule("security", organisation_wide=True),
    Action.REVIEW_ACCESS: _rule("security", organisation_wide=True),
    Action.MANAGE_ORGANISATION: _rule("admin", organisation_wide=True),
    Action.READ_ORGANISATION_RECEIPTS: _rule("security", organisation_wide=True),
    # Each person sees only the requests that they made, can decide or are the subject of.
    Action.TAKE_PART_IN_REQUESTS: _rule("security integration review analysis vendor"),
    Action.DECIDE_REQUESTS: _rule("security"),
    Action.CHANGE_SOURCES: _rule("admin", sandbox="integration"),
    Action.READ_SOURCES: _rule("integration security vendor"),
    Action.READ_KEYS: _rule("integration security"),
    # Proposing a change also needs the action that DOCUMENT_ACTIONS gives for that type of document.
    Action.CONFIGURE: _rule("integration security analysis"),
    Action.CONFIGURE_RECORDING: _rule("integration security"),
    Action.MANAGE_WEBHOOKS: _rule("integration security", "admin"),
    Action.READ_FEED: _rule("integration security", "admin", "replay"),
    Action.REVOKE: _rule("security", "admin"),
    Action.REVOKE_KEYS: _rule("security", "admin", sandbox="integration"),
    Action.READ_RECEIPTS: _rule("security", "admin"),
    Action.HOLD_AND_ERASE: _rule("security", "admin"),
    Action.EXPORT_CASE: _rule("security", "admin replay"),
    Action.READ_TURNS: _rule("integration security", "replay"),
    Action.REPLAY: _rule("integration security", "replay"),
    Action.LOOK_UP: _rule("integration security review", "replay"),
    Action.PROMOTE: _rule("integration security review", "replay"),
    Action.SCORE: _rule("integration security", "track"),
    Action.ASK_TO_READ: _rule("security review"),
    Action.GRANT_READING: _rule("security"),
    Action.READ_TOTALS: _rule("analysis integration security vendor", "analytics", "admin"),
    Action.READ_ALERTS: _rule("analysis integration security", "analytics", "admin"),
    Action.MEASURE: _rule("analysis"),
}

# The action that a person must be allowed in order to propose a change to each type of document.
DOCUMENT_ACTIONS = {
    "features": Action.CONFIGURE_RECORDING,
    "recording": Action.CONFIGURE_RECORDING,
    "policy": Action.CONFIGURE_RECORDING,
    "webhook-endpoints": Action.CONFIGURE_RECORDING,
    "measurement": Action.MEASURE,
    "alerts": Action.CONFIGURE,
}

# All that a service account can do, whatever else its roles allow a person. It reads no customer's data.
SERVICE_ACTIONS = frozenset({Action.ENTER, Action.READ_SOURCES, Action.CONFIGURE, *DOCUMENT_ACTIONS.values()})
