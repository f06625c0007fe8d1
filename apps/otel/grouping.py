"""Decides which turn each part belongs to."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from apps.otel.exchanges import Exchange, Work, exchanges_of
from apps.otel.parts import Part, task_of
from apps.otel.speakers import speakers_among
from apps.otel.talk import Talk
from apps.otel.tree import Tree


@dataclass(eq=False, slots=True)
class Group:
    """The parts of one turn, in order of time."""

    turn_id: str
    trace_id: str
    # The turn of the agent that ran this one as a sub-agent.
    parent: "Group | None" = None
    # True if its spans state the turn's id. Such a turn is never divided.
    named: bool = False
    parts: list[Part] = field(default_factory=list)
    # Parts that are stored with it and say nothing about it, such as the span around a whole voice call.
    guests: list[Part] = field(default_factory=list)
    conversation_id: str | None = None
    # The parts whose messages are the conversation's.
    speakers: list[Part] = field(default_factory=list)
    # A turn never refers to itself or to its sub-turns. With such a cycle, a request's parts would stay in memory
    # until a garbage collection.
    _top: "Group | None" = field(init=False)

    def __post_init__(self) -> None:
        self._top = self.parent and self.parent.top

    @property
    def top(self) -> "Group":
        """The turn for the customer's message: itself, unless it is a sub-turn."""
        return self._top or self

    @property
    def task_id(self) -> str | None:
        return None if self.conversation_id else task_of(self.top.trace_id)


class Grouping:
    def __init__(self, parts: Iterable[Part]) -> None:
        self.tree = tree = Tree(parts)
        self.groups: dict[str, Group] = {}
        # Guests have no owner, and nor has any part of a trace that makes no turn.
        self.owner: dict[Part, Group] = {}
        # The groups with a part in each trace.
        self.of_trace: dict[str, list[Group]] = {}
        self._sub_turns: dict[Group, list[Group]] = defaultdict(list)
        self._conversation = _conversations(tree)
        self._delegating_tools, self._sub_agents = _find_sub_agents(tree)

        self._group_work()
        self._group_what_is_below()
        self._group_what_is_around()
        self._choose_speakers()
        self._choose_conversations()

    def family(self, top: Group) -> list[Group]:
        """Returns this turn and its sub-turns at every depth."""
        found = [top]
        for group in found:
            found += self._sub_turns.get(group, ())
        return found

    def _group_work(self) -> None:
        work = self._outermost_work()
        made: dict[Exchange, Group] = {}
        for exchange in exchanges_of([one for one in work if not one.part.turn_id]):
            parent = made[exchange.asked_by] if exchange.asked_by else None
            turn_id = task_of(exchange.trace_id)
            if parent or turn_id in self.groups:
                turn_id += f"-{exchange.opener.span_id}"
            made[exchange] = self._group(turn_id, exchange.trace_id, parent)
            self.owner |= dict.fromkeys((one.part for one in exchange.work), made[exchange])

    def _outermost_work(self) -> list[Work]:
        tree = self.tree
        # For each part that is not below any work: the marker and the agent's run that it is in.
        around: dict[Part | None, tuple[Part | None, Part | None]] = {None: (None, None)}
        found = set()
        for part in tree.top_down:
            if (outer := around.get(tree.parent[part])) is None:
                continue
            if part.kind or part.turn_id or part in self._sub_agents:
                found.add(part)
            else:
                marker = outer[0] or (part if part.role == "exchange" else None)
                around[part] = marker, outer[1] or (part if part.role == "agent" else None)
        holds_work = {tree.parent[part] for part in found}
        for part in reversed(tree.top_down):
            if part in around and part not in holds_work:
                if not _makes_a_turn(part):
                    continue
                found.add(part)
            holds_work.add(tree.parent[part])
        return [
            Work(
                part,
                tree.root[part].trace_id,
                self._talk(part),
                self._conversation[part],
                *(around.get(part) or around[tree.parent[part]]),
            )
            for part in tree.parts
            if part in found
        ]

    def _talk(self, part: Part) -> Talk | None:
        while not part.talk and part in self.tree.wrapped:
            part = self.tree.wrapped[part][-1]
        return None if part in self._sub_agents else part.talk

    def _group_what_is_below(self) -> None:
        for part in self.tree.top_down:
            parent = self.tree.parent[part]
            group = self.owner.get(part) or (self.owner.get(parent) if parent else None)
            if part.turn_id:
                group = self._group(part.turn_id, part.trace_id)
                group.named = True
            elif not group:
                continue
            elif not group.named and (parent in self._delegating_tools or part in self._sub_agents):
                opener = parent if parent and parent in self._delegating_tools else part
                group = self._group(f"{task_of(opener.trace_id)}-{opener.span_id}", opener.trace_id, group)
            self.owner[part] = group
        # A span that only names a turn, such as a web request's, does not make one.
        real = {group for part, group in self.owner.items() if part.kind or _makes_a_turn(part)}
        real |= {group.top for group in real}
        self.owner = {part: group for part, group in self.owner.items() if group in real or not group.named}
        self.groups = {key: group for key, group in self.groups.items() if group in real or not group.named}

    def _group_what_is_around(self) -> None:
        """A span that contains the work of only one turn belongs to that turn, with all the spans inside it."""
        tree, owner = self.tree, self.owner
        placed, shared = set(owner), set()
        for part in reversed(tree.top_down):
            parent = tree.parent[part]
            if not parent or parent in placed or not (part in owner or part in shared):
                continue
            if part in shared or owner.setdefault(parent, owner[part]).top is not owner[part].top:
                shared.add(parent)
            elif owner[parent] is not owner[part] or part in self._sub_agents:
                owner[parent] = owner[part].top
        for part in tree.top_down:
            if part in shared:
                owner.pop(part, None)
            elif part not in owner and (parent := tree.parent[part]) and parent in owner:
                owner[part] = owner[parent]

        for part in tree.parts:
            if group := owner.get(part):
                group.parts.append(part)
        for group in self.groups.values():
            for trace_id in {part.trace_id for part in group.parts} | {group.trace_id}:
                self.of_trace.setdefault(trace_id, []).append(group)
        for part in tree.parts:
            if part not in owner and (groups := self.of_trace.get(part.trace_id)):
                groups[0].guests.append(part)

    def _choose_speakers(self) -> None:
        talking, in_sub_agents = defaultdict(list), set(self._sub_agents)
        for part in self.tree.top_down:
            group = self.owner.get(part)
            if self.tree.parent[part] in in_sub_agents or (group and group.parent):
                in_sub_agents.add(part)
        for part in self.tree.parts:
            if part.talk and part in self.owner and not self.tree.tool[part]:
                talking[self.owner[part].top].append(part)
        for top, parts in talking.items():
            top.speakers = speakers_among(parts, in_sub_agents, self.tree)

    def _choose_conversations(self) -> None:
        """A sub-agent may make up a conversation of its own, so its turn takes its parent's."""
        in_trace = {
            part.trace_id: part.conversation_id for part in reversed(self.tree.parts) if part.conversation_id
        }
        for group in self.groups.values():
            if not group.parent:
                outside_tools = [part for part in group.parts if not self.tree.tool[part]]
                known = [part for part in outside_tools if part.role != "other"]
                named = (self._conversation[part] for part in group.speakers[-1:] + known + outside_tools)
                group.conversation_id = next(filter(None, named), in_trace.get(group.trace_id))
        for group in self.groups.values():
            group.conversation_id = group.top.conversation_id

    def _group(self, turn_id: str, trace_id: str, parent: Group | None = None) -> Group:
        if turn_id not in self.groups:
            self.groups[turn_id] = Group(turn_id, trace_id, parent)
            if parent:
                self._sub_turns[parent].append(self.groups[turn_id])
        return self.groups[turn_id]


def _makes_a_turn(part: Part) -> bool:
    """Whether a span makes a turn even though there is no call below it."""
    return part.role in ("agent", "workflow") or part.failed or bool(part.exposure_ids)


def _conversations(tree: Tree) -> dict[Part, str | None]:
    """For each part, the conversation that the outermost span of an agent's work names.

    A span of another kind, such as a web request's with the browser's session, counts only if none does.
    An id that a framework made up counts last.
    """
    by_agents: dict[Part | None, str | None] = {None: None}
    by_any, made_up = dict(by_agents), dict(by_agents)
    for part in tree.top_down:
        parent = tree.parent[part]
        given = None if part.conversation_is_made_up else part.conversation_id
        by_agents[part] = by_agents[parent] or (given if part.role != "other" else None)
        by_any[part] = given or by_any[parent]
        made_up[part] = made_up[parent] or part.conversation_id
    return {part: by_agents[part] or by_any[part] or made_up[part] for part in tree.parts}


def _find_sub_agents(tree: Tree) -> tuple[set[Part], set[Part]]:
    """The tools that run an agent, and the agents that another agent runs without a tool.

    An agent that calls no model and only runs others is a workflow, and they are not its sub-agents.
    """
    tools, nested, calls_a_model = set(), {}, set()
    run_of: dict[Part | None, Part | None] = {None: None}
    for part in tree.top_down:
        outer = run_of[part] = None if part.kind == "tool" else run_of[tree.parent[part]]
        if part.kind == "model":
            calls_a_model.add(outer)
        elif part.role == "agent":
            if tool := tree.tool[part]:
                tools.add(tool)
            # Two instrumentations of one run give it the same name, or no name.
            if not (outer and outer.agent) or part.agent not in (None, outer.agent):
                run_of[part] = part
                if outer and outer.agent:
                    nested[part] = outer
    return tools, {agent for agent, outer in nested.items() if outer in calls_a_model}
