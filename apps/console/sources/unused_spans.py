"""What the check-up advises about spans and log records that made no turn."""

from django.utils.translation import gettext_lazy as _

from apps.otel.unused import Unused

_FIXES = {
    "unknown": _(
        "Nothing in their traces is a model call, a tool or an agent in a convention that the console reads. "
        "That is normal for web and database spans. If they are an agent's, instrument its model client with "
        "OpenTelemetry, OpenInference or OpenLLMetry, or set gen_ai.operation.name on them."
    ),
    "no_call": _(
        "Their traces have only a framework's own steps. That is normal when an agent is created. If turns are "
        "missing, instrument the model client as well."
    ),
    "no_message": _(
        "These log records hold no message of a model call. If messages are missing, set "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT in the agent. Other logs need not be sent here."
    ),
}


def explain_unused(rows: list[Unused]) -> list[tuple[Unused, str]]:
    return [(row, str(_FIXES[row.reason])) for row in rows]
