"""Works out each trail's lead: the turn ids and waiting spans that later requests will need to find."""

from collections.abc import Mapping, Sequence

from apps.otel.arrivals import Arrival
from apps.otel.grouping import Group, Grouping
from apps.otel.models import UnusedSpans
from apps.otel.pool import Pool
from apps.otel.trails import Lead, trace_trail
from apps.otel.unused import Tally

# How many turns a trail leads to. Every request that follows the trail opens them all.
_TURNS_OF_A_TRACE = 200
_TURNS_OF_A_JOIN = 8
_MAX_WAITING = 2000


def trace_leads(
    grouping: Grouping, pool: Pool, earlier: Mapping[str, Lead], arrivals: Sequence[Arrival], unused: Tally
) -> dict[str, Lead]:
    """Returns the lead of each trace's trail.

    It also counts as unused the spans that make no turn, and uncounts those that have now joined one.
    """
    leads: dict[str, Lead] = {}
    for trace_id in {trace_id for trace_id, _span_id in pool.parts}:
        name, groups = trace_trail(trace_id), grouping.of_trace.get(trace_id, [])
        # The parts of a turn that the SDK sent are not stored with it.
        whole = [group for group in groups if pool.sent_whole(group.turn_id)]
        waiting = [
            part for group in whole for part in group.parts + group.guests if part.trace_id == trace_id
        ]
        counted = earlier[name].counted if name in earlier else {}
        turn_ids = _turn_ids(grouping, groups, _TURNS_OF_A_TRACE)
        leads[name] = Lead(turn_ids, waiting[:_MAX_WAITING], {} if groups else dict(counted))
        for cause in counted.values() if groups else ():
            unused.take_back(cause)

    producers = {arrival.part.key: arrival.producer for arrival in arrivals}
    for part in grouping.tree.parts:
        if part.trace_id in grouping.of_trace:
            continue
        lead, counted = leads[trace_trail(part.trace_id)], {}
        if part.key in pool.changed and part.span_id not in lead.counted:
            reason = UnusedSpans.Reason.UNKNOWN if part.role == "other" else UnusedSpans.Reason.NO_CALL
            counted[part.span_id] = unused.add(producers.get(part.key, ""), reason.value)
        if len(lead.waiting) < _MAX_WAITING:
            lead.waiting.append(part)
            lead.counted |= counted
    return leads


def join_leads(
    grouping: Grouping, pool: Pool, earlier: Mapping[str, Lead], joins: Mapping[str, list[Arrival]]
) -> dict[str, Lead]:
    """Returns the lead of each trail that joins traces. `joins` lists this request's calls for each one."""
    leads = {}
    for name, arrivals in joins.items():
        groups = [grouping.groups.get(turn_id) for turn_id in earlier.get(name, Lead()).turn_ids]
        groups += [grouping.owner.get(pool.parts[arrival.part.key]) for arrival in arrivals]
        leads[name] = Lead(_turn_ids(grouping, list(filter(None, groups)), _TURNS_OF_A_JOIN))
    return leads


def _turn_ids(grouping: Grouping, groups: list[Group], most: int) -> list[str]:
    """Returns the ids of the first turn and the latest `most` turns, with their sub-turns.

    The first is always included, because the spans that the others share are stored with it.
    """
    tops = list(dict.fromkeys(group.top for group in groups))
    kept = tops[:1] + tops[1:][-most:]
    return [group.turn_id for top in kept for group in grouping.family(top)]
