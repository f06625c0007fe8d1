"""The spans of one request, together with the stored ones that they may belong with."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from apps.core.crypto.vault import Vault
from apps.otel.arrivals import Arrival
from apps.otel.parts import Part, read_parts
from apps.otel.talk import MAX_LINES, SPEAKERS, Line, Reader, Talk, summary
from apps.otel.values import Value
from apps.turns.models import Turn
from apps.turns.records.details import Detail, read_details
from apps.turns.records.frames import Frame, open_contents, open_frame
from apps.turns.records.statements import Presented

# A trace id and a span id.
Key = tuple[str, str]


@dataclass(eq=False)
class StoredTurn:
    row: Turn
    frame: Frame
    # Empty if the SDK sent the record whole.
    parts: list[Part]
    has_values_open: bool = False


class Pool:
    """Loads the parts first, which decide which turns change, and then decrypts only those turns' values."""

    def __init__(self, vault: Vault, reader: Reader) -> None:
        self._vault, self._reader = vault, reader
        self.parts: dict[Key, Part] = {}
        self.stored: dict[str, StoredTurn] = {}
        # The turn in which each earlier part is stored.
        self.home: dict[Key, StoredTurn] = {}
        # The parts that this request added or added to.
        self.changed: set[Key] = set()
        # The messages of this request, including those that it sent again.
        self.lines: dict[Key, list[Line]] = defaultdict(list)
        self.values: dict[Key, dict[str, Value]] = defaultdict(dict)
        self.exposures: dict[Key, list[Presented]] = {}
        self.details: dict[Key, Detail] = {}
        # Each arrival that added something. A log record comes with its messages' position in the prompt.
        self._news: list[tuple[Arrival, int | None]] = []

    def add_stored(self, row: Turn) -> list[Part]:
        frame = open_frame(self._vault, row.turn_id, row.body.frame)
        stored = StoredTurn(row, frame, read_parts(row.turn_id, frame.spans) if frame.spans else [])
        self.stored[row.turn_id] = stored
        self.home |= {part.key: stored for part in stored.parts}
        self.add_earlier(stored.parts)
        return stored.parts

    def sent_whole(self, turn_id: str) -> StoredTurn | None:
        """The stored turn, if it is the SDK's own record and was not made from spans."""
        stored = self.stored.get(turn_id)
        return stored if stored and not stored.parts else None

    def add_earlier(self, parts: Iterable[Part]) -> None:
        self.parts |= {part.key: part for part in parts}

    def add_arrival(self, arrival: Arrival) -> None:
        """A span that is sent again changes nothing. An arrival's own part is never changed."""
        new, key = arrival.part, arrival.part.key
        known = self.parts.get(key)
        if new.awaited:
            self._add_logged(arrival, known or replace(new, talk=None))
            return
        self.lines[key] += arrival.lines
        if known and not known.awaited:
            return
        part = replace(new, speaks=bool(known and known.speaks))
        if known and not new.talk:
            part.talk, part.logged_lines = known.talk, known.logged_lines
        self._change(part)
        self._news.append((arrival, None))

    def _add_logged(self, arrival: Arrival, part: Part) -> None:
        if not (sent := arrival.part.talk) or (part.talk and not part.logged_lines):
            self.parts.setdefault(part.key, part)
            return
        lines, place = list(part.logged_lines), None
        for line in arrival.lines:
            line, is_new = self._numbered(line, lines)
            self.lines[part.key].append(line)
            if is_new and len(lines) < 2 * MAX_LINES:
                index = bisect_right(
                    lines, (line.is_output, line.time), key=lambda one: (one.is_output, one.time)
                )
                lines.insert(index, replace(line, text=""))
                place = index if place is None else place
        if place is None:
            return
        earlier = part.talk or Talk()
        talk = replace(
            summary(lines),
            requests_tool=earlier.requests_tool or sent.requests_tool,
            delegates=earlier.delegates + sent.delegates,
        )
        part = replace(part, talk=talk, logged_lines=lines)
        if part.awaited:
            part.start, part.end = min(part.start, arrival.part.start), max(part.end, arrival.part.end)
        self._change(part)
        self._news.append((arrival, place))

    def _numbered(self, line: Line, lines: list[Line]) -> tuple[Line, bool]:
        """A log record does not say how often its words were said before, so that is counted here."""
        same = [one for one in lines if (one.role, one.words) == (line.role, line.words)]
        if resent := [one for one in same if one.time == line.time]:
            return replace(line, key=resent[0].key), False
        if line.role in SPEAKERS:
            line = replace(line, key=self._reader.key(line.role, len(same) + 1, line.text))
        return line, True

    def _change(self, part: Part) -> None:
        self.parts[part.key] = part
        self.changed.add(part.key)

    def open_values(self, stored: StoredTurn) -> None:
        """Reads a stored turn's values from its record, so that what was masked or erased in them stays so."""
        if stored.has_values_open:
            return
        stored.has_values_open = True
        record = stored.frame.record
        contents = open_contents(self._vault, record.turn_id, stored.row.body.contents)
        details = read_details(contents)
        hashes = {call.args: call.args_hash for call in record.calls}
        shown = {item.exposure_id: item for item in record.interactions if isinstance(item, Presented)}
        for part in stored.parts:
            for name in (part.arguments_key, part.result_key):
                if blob := record.blobs.get(name):
                    masked = name in stored.frame.masked
                    self.values[part.key][name] = Value(blob, contents.get(name), masked, hashes.get(name))
            self.exposures[part.key] = [shown[key] for key in part.exposure_ids if key in shown]
            if detail := details.get(part.span_id):
                self.details[part.key] = detail

    def add_arriving_values(self) -> None:
        """Adds this request's values over the stored ones. It must be called once, after `open_values`."""
        for arrival, place in self._news:
            key = arrival.part.key
            if arrival.values:
                self.values[key] = arrival.values
            if arrival.exposures:
                self.exposures[key] = arrival.exposures
            if new := arrival.detail:
                known = self.details.get(key)
                self.details[key] = _merged(known, new, place) if known else new


def _merged(known: Detail, new: Detail, place: int | None) -> Detail:
    """Merges a span's detail with one from its log records. `place` is None if `new` is the span's."""
    span = new if place is None else known
    if place is None:
        messages, output = (new if new.messages else known).messages, new.output or known.output
    else:
        messages, output = (
            known.messages[:place] + new.messages + known.messages[place:],
            known.output + new.output,
        )
    return replace(
        span,
        messages=messages,
        output=output,
        tools=new.tools or known.tools,
        masked=known.masked or new.masked,
        lost=known.lost + new.lost,
    )
