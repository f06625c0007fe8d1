"""Audiences, scopes and a check-up's findings, in plain words."""

from dataclasses import dataclass

from django.urls import reverse
from django.utils.translation import gettext_lazy as _

from apps.access.gate import Person
from apps.access.rules import Action
from apps.spaces.models import Source
from apps.turns.queries.checkup import Finding

AUDIENCE_NAMES = {
    "customer_agent": _("Agent that talks to customers"),
    "internal_agent": _("Internal agent"),
    "human": _("Tool for human agents"),
    "analyst": _("Analytics"),
    "reviewer": _("Reviewer"),
    "trigger_target": _("Trigger target"),
    "export": _("Export"),
}

# The protocol's other scopes allow nothing on this server.
SCOPE_USES = {
    "track": _("send turns, spans and messages"),
    "context": _("ask for context and budgets"),
    "search": _("search the history that the policy releases"),
    "identify": _("link a customer's handles"),
    "act": _("record actions"),
    "replay": _("read turns and run scenarios"),
    "analytics": _("read totals and cost"),
    "admin": _("revoke, hold, erase and read receipts"),
}


@dataclass(frozen=True)
class Advice:
    tone: str
    title: object
    text: object
    # The page where the problem can be fixed, and the text of the link to it.
    url_name: str = ""
    link: object = ""
    # What a person must be allowed to do in order to follow the advice.
    needs: Action | None = None


_WHOM_TO_ASK = {
    Action.CHANGE_SOURCES: _("An admin can issue a key."),
    Action.REVOKE_KEYS: _("An admin or someone with the security role can revoke it."),
}


_ADVICE = {
    "recording_off": Advice(
        "danger",
        _("Recording is off in this space."),
        _("Turn it on, then restart the agent: an SDK that has seen it off does not ask again."),
        "features",
        _("Features"),
    ),
    "dead_key_in_use": Advice(
        "danger",
        _("Something still uses a key that has expired or was revoked."),
        _("Its requests are refused, and nothing of them is recorded. Move the agent off this key:"),
    ),
    "no_live_key": Advice(
        "warning",
        _("It has no working key."),
        _("Issue one, and set it in the agent."),
        needs=Action.CHANGE_SOURCES,
    ),
    "no_turns": Advice(
        "info",
        _("No turn has arrived yet."),
        _(
            "Check that the agent has NIADRA_BASE_URL beside its key. Without it, the SDK sends to its vendor."
        ),
    ),
    "gone_quiet": Advice(
        "warning",
        _("No turn has arrived for 7 days."),
        _("Check that the agent runs with a working key. If recording was off for a while, restart it."),
    ),
    "clock_ahead": Advice(
        "warning",
        _("Some of its recent turns were dated in the future."),
        _("Check the clock and the time zone of the agent's machine."),
    ),
    "stuck_on_digests": Advice(
        "warning",
        _("It sends digests only, though it may record more."),
        _("After one refusal of its mode the SDK stays on digests. Restart the agent."),
    ),
    "pointer_without_store": Advice(
        "warning",
        _("It may send pointers, but its turns arrive as partial digests."),
        _("The SDK does this when it has no store to write to. Give it your store, then restart the agent."),
        "recording",
        _("Recording"),
    ),
    "spans_as_digests": Advice(
        "info",
        _("Its traces are recorded as digests."),
        _("Values in spans are stored only when the source itself is set to full values."),
        "recording",
        _("Recording"),
    ),
    "keeps_less": Advice(
        "info",
        _("It sends less than it may record."),
        _("If you did not mean that, remove any fixed content_mode from the agent and restart it."),
    ),
    "builds_vary": Advice(
        "warning",
        _("An agent's pins keep changing: it had over 100 builds in one day."),
        _(
            "Take request ids, times and customer data out of its pins. Past the limit, the change log misses new builds."
        ),
    ),
    "agents_vary": Advice(
        "warning",
        _("It used over 200 agent names in one day."),
        _("Take ids out of the names. Past the limit, totals count new names together."),
    ),
    "models_vary": Advice(
        "warning",
        _("It used over 200 model names in one day."),
        _("Take ids out of the names. Past the limit, totals count new names together."),
    ),
    "key_expiring": Advice(
        "warning", _("A key expires soon."), _("Move the agent off this key before it ends:")
    ),
    "key_unused": Advice(
        "info", _("A key is not being used."), _("Revoke it if nothing needs it:"), needs=Action.REVOKE_KEYS
    ),
}


def advise(source: Source, finding: Finding, reader: Person) -> dict[str, object]:
    advice = _ADVICE[finding.code]
    url = reverse(advice.url_name, args=[source.space.slug]) if advice.url_name else ""
    whom_to_ask = (
        _WHOM_TO_ASK[advice.needs] if advice.needs and not reader.may(advice.needs, source.space) else ""
    )
    return {"finding": finding, "advice": advice, "url": url, "whom_to_ask": whom_to_ask}
