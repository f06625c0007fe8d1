"""Files one request's spans in their turns. It is one transaction, and safe to repeat.

Spans of new traces take a fixed number of queries. Stored turns that gain a span are rebuilt from all of their
parts, which can also divide a turn, or show that two are one.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from django.utils import timezone

from apps.audit.actors import system
from apps.conversations.handles import Handle
from apps.core.db.locks import lock_content
from apps.otel.arrivals import Arrival
from apps.otel.assembly import Draft
from apps.otel.erased_history import ErasedPlaces
from apps.otel.grouping import Group, Grouping
from apps.otel.leads import join_leads, trace_leads
from apps.otel.parts import Part, task_of
from apps.otel.pool import Pool, StoredTurn
from apps.otel.repeats import mark_repeats
from apps.otel.sampling import defer_sample
from apps.otel.talk import Reader
from apps.otel.threads import Place, Threads
from apps.otel.trails import Trails, joining_trails, trace_trail
from apps.otel.unused import Tally
from apps.scores.joining import redirect_scores
from apps.spaces.documents import ContentMode
from apps.spaces.models import Source
from apps.turns.ingest.enrichment import with_details
from apps.turns.ingest.intake import store_new
from apps.turns.ingest.preparation import Prepared
from apps.turns.ingest.revising import lock_turns, revise_turns, withdraw_turns
from apps.turns.storage.macs import update_turns
from apps.turns.storage.rewriting import Rewrite


class TurnsAlreadyStored(Exception):
    """These turns exist although no trail names them: the SDK sent them, or their trail has expired."""

    def __init__(self, turn_ids: set[str]) -> None:
        self.turn_ids = turn_ids


class Filing:
    def __init__(self, source: Source, arrivals: Sequence[Arrival], reader: Reader) -> None:
        self._source, self._space, self._arrivals = source, source.space, arrivals
        self._pool, self._trails = Pool(source.space.vault, reader), Trails(source)
        self._joins: dict[str, list[Arrival]] = defaultdict(list)
        for arrival in arrivals:
            if arrival.part.kind == "model":
                for name in joining_trails(arrival.part, detached=arrival.detached):
                    self._joins[name].append(arrival)
        # The ids of stored turns that another source recorded.
        self._foreign: set[str] = set()
        # The arrivals that belong to those turns.
        self.rejected: list[Arrival] = []
        # The turns that belong to an erased conversation, each with the task of each of its traces.
        self.discarded: list[tuple[str, Prepared]] = []

    def run(self, known_turn_ids: Collection[str], unused_logs: Mapping[str, int]) -> None:
        lock_content(self._space.id, shared=True)
        self._gather(known_turn_ids)
        for arrival in self._arrivals:
            self._pool.add_arrival(arrival)
        grouping = Grouping(self._pool.parts.values())
        silenced = _mark_speakers(grouping, self._pool)
        erased = ErasedPlaces(self._source, self._handles_by_place(grouping))
        threads = Threads(self._source)
        mark_repeats(self._space, grouping.groups.values(), self._pool, threads)
        self._store_turns(grouping, known_turn_ids)
        self._store_messages(grouping, threads, silenced, erased)
        unused = Tally(self._source)
        unused.add_logs(unused_logs)
        leads = trace_leads(grouping, self._pool, self._trails.found, self._arrivals, unused)
        self._trails.save(leads | join_leads(grouping, self._pool, self._trails.found, self._joins))
        unused.save()

    def _gather(self, known_turn_ids: Collection[str]) -> None:
        """Locks and loads the trails and stored turns that this request's spans may belong with.

        A stored turn can hold spans of other traces, so this repeats until it finds nothing new.
        """
        parts = [arrival.part for arrival in self._arrivals]
        names, wanted, sought = set(self._joins), set(known_turn_ids), set[str]()
        while parts or wanted:
            for lead in self._trails.lock(names | {trace_trail(part.trace_id) for part in parts}):
                self._pool.add_earlier(lead.waiting)
                wanted.update(lead.turn_ids)
            wanted = (wanted | {part.turn_id for part in parts if part.turn_id}) - sought
            rows, parts = lock_turns(self._space, wanted) if wanted else [], []
            sought, wanted = sought | wanted, set()
            for row in rows:
                if row.cohort.source_id == self._source.id:
                    parts += self._pool.add_stored(row)
                else:
                    self._foreign.add(row.turn_id)

    def _store_turns(self, grouping: Grouping, known_turn_ids: Collection[str]) -> None:
        pool, now = self._pool, timezone.now()
        groups = [group for group in grouping.groups.values() if self._has_changed(group)]
        withdrawn = [
            one for one in pool.stored.values() if one.parts and one.row.turn_id not in grouping.groups
        ]
        homes = {group: self._homes(group) for group in groups}
        for stored in {stored for found in homes.values() for stored in found}:
            pool.open_values(stored)
        pool.add_arriving_values()

        built: dict[Group, Prepared] = {}
        new, rewrites = [], []
        for group in groups:
            draft, earlier = Draft(group, grouping.tree, pool), pool.stored.get(group.turn_id)
            if not earlier:
                built[group] = draft.prepared(self._source, self._mode(homes[group]), now)
                new.append(built[group])
            elif earlier.parts:
                built[group] = draft.prepared(
                    self._source, self._mode({earlier, *homes[group]}), earlier.row.arrived_at
                )
                rewrites.append(Rewrite(earlier.row, built[group]))
            elif enriched := with_details(self._source, earlier.row, draft.details()):
                rewrites.append(Rewrite(earlier.row, enriched))

        outcome = store_new(self._space, new)
        if unknown := {turn.record.turn_id for turn in outcome.already_there}.difference(known_turn_ids):
            raise TurnsAlreadyStored(unknown)
        defer_sample(self._space, outcome.stored)
        undone = revise_turns(self._space, rewrites, cause="late_spans", actor=system("intake"))
        self._carry_holds(built, homes)
        redirect_scores(_successors(withdrawn, grouping, pool))
        withdraw_turns(
            self._space, [stored.row for stored in withdrawn], cause="late_spans", actor=system("intake")
        )
        erased = {turn.record.turn_id for turn in outcome.discarded} | {one.turn.turn_id for one in undone}
        for group, turn in built.items():
            if group.turn_id in erased:
                self.discarded += [(task, turn) for task in {task_of(part.trace_id) for part in group.parts}]

    def _has_changed(self, group: Group) -> bool:
        if group.turn_id in self._foreign:
            return False
        stored = self._pool.stored.get(group.turn_id)
        if not stored:
            return True
        keys, record = {part.key for part in group.parts + group.guests}, stored.frame.record
        if not stored.parts or not keys.isdisjoint(self._pool.changed):
            return True
        before = {part.key for part in stored.parts}, record.conversation_id, record.agent.parent_turn_id
        return before != (keys, group.conversation_id, group.parent and group.parent.turn_id)

    def _homes(self, group: Group) -> set[StoredTurn]:
        """Returns the stored turns that held the group's parts before this request."""
        home = self._pool.home
        return {home[part.key] for part in group.parts if part.key in home} if home else set()

    def _mode(self, earlier: Collection[StoredTurn]) -> ContentMode:
        """A turn keeps the mode that it began in, and values that were dropped stay dropped."""
        if not earlier:
            return self._space.recording.otlp_mode_of(self._source.id)
        return "stored" if all(one.frame.record.content_mode == "stored" for one in earlier) else "hash_only"

    def _carry_holds(self, built: Mapping[Group, Prepared], homes: Mapping[Group, set[StoredTurn]]) -> None:
        """No sender may move spans out from under a legal hold, which also reaches a turn through its task."""
        for group, turn in built.items():
            rows = [stored.row for stored in homes[group] if stored.row.turn_id != group.turn_id]
            left = {key for row in rows for key in (row.conversation_id, row.task_id) if key}
            left.difference_update(turn.anchor.keys)
            if left and (
                held := self._space.conversations.filter(id__in=left, held=True).order_by("id").first()
            ):
                update_turns(self._space.turns.filter(turn_id=group.turn_id), task_id=held.id)

    def _handles_by_place(self, grouping: Grouping) -> dict[Place, set[Handle]]:
        """Returns each place that may get messages, with the customers whom this request names there."""
        places: dict[Place, set[Handle]] = {
            place: set()
            for group in grouping.groups.values()
            if group.speakers and (place := self._place_of_messages(group))
        }
        for arrival in self._arrivals:
            if arrival.handles:
                for place in self._places_of_customer(self._pool.parts[arrival.part.key], grouping):
                    places.setdefault(place, set()).update(arrival.handles)
        return places

    def _store_messages(
        self, grouping: Grouping, threads: Threads, silenced: list[Part], erased: ErasedPlaces
    ) -> None:
        pool = self._pool
        for part in silenced:
            if home := pool.home.get(part.key):
                speakers = [one for group in grouping.of_trace[part.trace_id] for one in group.speakers]
                threads.retract(Place.of(home.frame.record), part, speakers)
        for (old, new), parts in self._moves(grouping).items():
            in_traces = {group for part in parts for group in grouping.of_trace[part.trace_id]}
            others = [one for group in in_traces if self._place(group) != new for one in group.speakers]
            threads.move(old, new, parts, others)

        linked, spoken = set(), set()
        for arrival in self._arrivals:
            part = pool.parts[arrival.part.key]
            group = grouping.owner.get(part)
            if group and group.turn_id in self._foreign:
                self.rejected.append(arrival)
                continue
            if group and part.speaks and part not in spoken and (place := self._place_of_messages(group)):
                spoken.add(part)
                threads.say(
                    place, erased.new_lines(place, pool.lines[part.key]), arrival.channel, arrival.handles
                )
            link = (group or part.trace_id, part.conversation_id, arrival.handles)
            if arrival.handles and link not in linked:
                linked.add(link)
                for place in self._places_of_customer(part, grouping):
                    threads.link(place, arrival.handles, part.start, arrival.channel)
        threads.save()
        for group in grouping.groups.values():
            if (place := Place.of(group)) in erased:
                for part in set(group.speakers) - spoken:
                    erased.delete_history(threads, place, part)

    def _moves(self, grouping: Grouping) -> dict[tuple[Place, Place], list[Part]]:
        moves = defaultdict(list)
        for key, stored in self._pool.home.items():
            if group := grouping.owner.get(part := self._pool.parts[key]):
                moves[Place.of(stored.frame.record), self._place(group)].append(part)
        for lead in self._trails.found.values():
            for part in lead.waiting:
                if groups := grouping.of_trace.get(part.trace_id):
                    moves[Place(None, task_of(part.trace_id)), self._place(groups[0])].append(part)
        return {(old, new): parts for (old, new), parts in moves.items() if old != new}

    def _place(self, group: Group) -> Place:
        whole = self._pool.sent_whole(group.turn_id)
        return Place.of(whole.frame.record if whole else group)

    def _place_of_messages(self, group: Group) -> Place | None:
        """Returns where the turn's messages are stored.

        The SDK sends the messages of its own turns, so for those it is None unless a span names a conversation.
        """
        return None if self._pool.sent_whole(group.turn_id) and not group.conversation_id else Place.of(group)

    def _places_of_customer(self, part: Part, grouping: Grouping) -> set[Place]:
        groups = (
            [grouping.owner[part]] if part in grouping.owner else grouping.of_trace.get(part.trace_id, [])
        )
        places = {self._place(group) for group in groups if group.turn_id not in self._foreign}
        places = places or {Place(None, task_of(part.trace_id))}
        # A web request may name a session of its own, which is that customer's as well.
        return places | (
            {Place(part.conversation_id, None)} if part.conversation_id and part.role == "other" else set()
        )


def _successors(withdrawn: Sequence[StoredTurn], grouping: Grouping, pool: Pool) -> dict[int, str]:
    """By row id, the turn that took over the spans of each withdrawn turn."""
    return {
        stored.row.id: group.turn_id
        for stored in withdrawn
        for part in reversed(stored.parts)
        if (group := grouping.owner.get(pool.parts[part.key]))
    }


def _mark_speakers(grouping: Grouping, pool: Pool) -> list[Part]:
    """Returns the parts whose messages were stored and are now known not to be the conversation's."""
    speakers = {part for group in grouping.groups.values() for part in group.speakers}
    silenced = [part for part in grouping.tree.parts if part.speaks and part not in speakers]
    for part in [*silenced, *(part for part in speakers if not part.speaks)]:
        part.speaks = part in speakers
        pool.changed.add(part.key)
    return silenced
