from typing import Any

from django.utils.translation import gettext_lazy as _

EVENTS = {
    "turn.flagged": _("A turn was flagged, and kept (turn.flagged)"),
    "audit.root": _("A day was sealed (audit.root)"),
    "erasure.completed": _("An erasure was completed (erasure.completed)"),
    "diff.proposed": _("A change was proposed (diff.proposed)"),
    "diff.decided": _("A change was approved, rejected or withdrawn (diff.decided)"),
    "alert.started": _("An alert started (alert.started)"),
    "alert.ended": _("An alert ended (alert.ended)"),
    "*": _("Everything, including kinds added later"),
}

_ERRORS = {
    "no_secret": _("The endpoint has no signing secret. Create one, and what is waiting is sent."),
    "endpoint_disabled": _("The endpoint was turned off or removed before this was sent."),
    "endpoint_failing_24h": _(
        "It was not tried: the endpoint has failed for 24 hours. One successful test resumes it."
    ),
    "endpoint_gone": _(
        "It was not tried: the receiver has answered 410 Gone. One successful test resumes the endpoint."
    ),
    "invalid_url": _("The URL is not a valid https:// URL, or it has a user name or password."),
    "dns_failure": _("The host name does not resolve from the server."),
    "address_refused": _(
        "The host has a private address. The operator can list it in NIADRA_WEBHOOK_PRIVATE_NETWORKS."
    ),
    "connection_failed": _(
        "The connection was refused or broken. Check that the receiver is running and reachable."
    ),
    "tls_error": _(
        "TLS failed. The certificate must name this host, and come from an authority that the server trusts."
    ),
    "timeout": _("No answer came within 10 seconds. Answer first, and do the work afterwards."),
    "internal_error": _("The console could not send it. The server's log says why."),
}


def explain(error: str) -> Any:
    if error == "http_410":
        return _(
            "The receiver answered 410 Gone, which asks us to stop. The endpoint is paused until a test succeeds."
        )
    if error.startswith("http_3"):
        return _("The receiver answered with a redirect, which is never followed. Use the final URL.")
    if error.startswith("http_"):
        return _("The receiver answered %(status)s. Only 2xx counts as delivered.") % {
            "status": error.removeprefix("http_")
        }
    return _ERRORS.get(error, error)
