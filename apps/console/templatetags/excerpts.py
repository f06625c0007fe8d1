"""Shows where a search matched."""

from itertools import pairwise

from django import template
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext_lazy as _

from apps.console.viewer.messages import SPEAKERS
from apps.search.matching import Excerpt

register = template.Library()

_PLACES = {
    "handle": _("Customer's contact"),
    "arguments": _("Arguments"),
    "result": _("Result"),
    "error": _("Error"),
    "prompt": _("Prompt"),
    "call": _("Call"),
    "value": _("Value"),
}


@register.filter
def place(excerpt: Excerpt) -> str:
    if excerpt.place == "message":
        return str(SPEAKERS[excerpt.name])
    return " · ".join(filter(None, [excerpt.name, str(_PLACES[excerpt.place])]))


@register.filter
def highlighted(excerpt: Excerpt) -> SafeString:
    cuts = [0, *(edge for match in excerpt.matches for edge in match), len(excerpt.text)]
    pieces = [excerpt.text[start:end] for start, end in pairwise(cuts)]
    marked = (
        format_html("<mark>{}</mark>", one) if odd % 2 else escape(one) for odd, one in enumerate(pieces)
    )
    return SafeString("".join(marked))
