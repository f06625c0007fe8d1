from django.urls import NoReverseMatch, reverse

from apps.audit.models import Receipt
from apps.spaces.models import Space

# By the kind of a receipt's target, the URL name of the page that shows it.
_PAGES = {
    "access_review": "access_review",
    "conversation": "conversation",
    "diff": "diff",
    "erasure": "erasure",
    "person": "person",
    "scenario": "scenario",
    "source": "source",
    "turn": "turn",
    "webhook": "webhook_endpoint",
}


def target_url(space: Space | None, receipt: Receipt) -> str | None:
    kind, _colon, name = receipt.target.partition(":")
    try:
        return reverse(_PAGES[kind], args=[space.slug, name] if space else [name])
    except (KeyError, NoReverseMatch):
        return None
