"""Adds what spans say about a turn's calls to the record that the SDK sent for that turn."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from operator import attrgetter

from msgspec.structs import replace

from apps.spaces.models import Source
from apps.turns.ingest.preparation import Prepared, prepare
from apps.turns.models import Turn, TurnBody
from apps.turns.records.details import Detail, read_details, write_details
from apps.turns.records.frames import EncryptedBody, open_contents, open_frame
from apps.turns.records.record import Call, TurnRecord


def with_details(source: Source, turn: Turn, details: Iterable[Detail]) -> Prepared | None:
    """The stored turn with these as well. None if it has them already, or keeps no values."""
    return _enriched(source, turn.turn_id, turn.body, details)


def inheriting_details(source: Source, gold: Prepared, replaced: Turn) -> Prepared:
    """The SDK's record, with the details of the turn that its spans made before it arrived."""
    contents = open_contents(source.space.vault, replaced.turn_id, replaced.body.contents)
    return _enriched(source, replaced.turn_id, gold.body, read_details(contents).values()) or gold


def _enriched(
    source: Source, turn_id: str, body: TurnBody | EncryptedBody, details: Iterable[Detail]
) -> Prepared | None:
    if not (arriving := {detail.span_id: detail for detail in details}):
        return None
    frame = open_frame(source.space.vault, turn_id, body.frame)
    contents = open_contents(source.space.vault, turn_id, body.contents)
    stored = read_details(contents)
    # The stored ones win, since an erasure or the second pass may have changed them. But a call's prompt may
    # follow its span, in log records or in a span around it.
    news = {
        span_id: replace(detail, error=stored.get(span_id, detail).error)
        for span_id, detail in arriving.items()
        if span_id not in stored or (detail.has_prompt and not stored[span_id].has_prompt)
    }
    if frame.record.content_mode != "stored" or not news:
        return None
    merged = (stored | news).values()
    write_details(frame, contents, merged)
    _link(frame.record, merged)
    return prepare(source, frame, contents)


def _link(record: TurnRecord, details: Collection[Detail]) -> None:
    """Pairs calls with spans in order: the model calls, and the calls of each tool.

    Where the two counts differ nothing is paired, since a prompt under the wrong call would mislead.
    """
    calls: dict[str | None, list[Call]] = defaultdict(list)
    spans: dict[str | None, list[Detail]] = defaultdict(list)
    for call in record.calls:
        call.span_id = None
        calls[call.label if call.kind == "tool" else None].append(call)
    for detail in details:
        if detail.kind:
            spans[(detail.name or "") if detail.kind == "tool" else None].append(detail)

    turn_start_ms = record.started_at.timestamp() * 1000
    for tool, group in calls.items():
        by_id = {span.call_id: span for span in spans[tool]}
        if all(call.call_id in by_id for call in group):
            paired = [by_id[call.call_id] for call in group]
        else:
            # The SDK lists a tool call when it starts, and a model call when it ends.
            paired = sorted(spans[tool], key=attrgetter("start" if tool else "end", "span_id"))
        for call, span in zip(group, paired, strict=True) if len(group) == len(paired) else ():
            call.span_id = span.span_id
            offset = round(span.start / 1_000_000 - turn_start_ms)
            if -1000 <= offset <= 86_400_000:
                call.started_ms = max(offset, 0)
