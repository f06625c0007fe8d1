"""Translates the spans of each producer into an `Activity`.

To add a producer, write a module with a `translate` function, and list it below. `translate` receives what
OpenTelemetry's own conventions say about the span, and adds or corrects what its producer says differently.
"""

from apps.otel.dialects import adk, genai, openinference, openllmetry, pydantic_ai, vercel, voice
from apps.otel.dialects.activity import Activity
from apps.otel.spans import Span

# Each dialect, with the attributes of which any one shows that a span is written in it.
_DIALECTS = [
    (dialect.translate, frozenset(dialect.MARKS))
    for dialect in (openinference, openllmetry, vercel, pydantic_ai, adk)
]


def translate(span: Span) -> Activity:
    activity = genai.translate(span)
    for amend, marks in _DIALECTS:
        if not span.attributes.keys().isdisjoint(marks):
            amend(span, activity)
    voice.translate(span, activity)
    return activity
