"""Arranges parts by parent, and mends what instrumentations get wrong about parents."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from apps.otel.dialects.activity import MODEL_OPERATIONS
from apps.otel.parts import Part


def in_order(parts: Iterable[Part]) -> list[Part]:
    """Orders parts by time. Of two that start together, the one that contains the other comes first."""
    return sorted(parts, key=lambda part: (part.start, -part.end, part.trace_id, part.span_id))


class Tree:
    """The parts of any number of traces. A part whose parent has not arrived is a root."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self.parts = in_order(parts)
        by_key = {(part.trace_id, part.span_id): part for part in self.parts}
        self.parent = {part: by_key.get((part.trace_id, part.parent_id)) for part in self.parts}
        self._nest_twins()
        self._nest_sub_agents()
        # Each part comes after its parent.
        self.top_down = self._top_down()

        self.root: dict[Part, Part] = {}
        # The nearest call above a part, and the nearest tool.
        self.caller: dict[Part, Part | None] = {}
        self.tool: dict[Part, Part | None] = {}
        # For a span around the same call as another, such as a framework's around a client's: the inner ones.
        self.wrapped: dict[Part, list[Part]] = defaultdict(list)
        self._index()

    def ancestors(self, part: Part) -> Iterator[Part]:
        """Gives a part's ancestors, nearest first. Parents may form a circle until `_top_down` has cut it."""
        seen = {part}
        while (parent := self.parent[part]) and parent not in seen:
            yield parent
            seen.add(part := parent)

    def spans_of_call(self, call: Part) -> list[Part]:
        """The innermost span of a call, then those around it. Retries each have their own inner span."""
        spans = [call]
        while (outer := self.caller[spans[-1]]) and self.wrapped.get(outer, [None])[-1] is spans[-1]:
            spans.append(outer)
        return spans

    def _nest_twins(self) -> None:
        """Two instrumentations may trace one call side by side, or even in two traces."""
        candidates: dict[object, list[Part]] = defaultdict(list)
        for part in self.parts:
            if part.kind and part.producer and not part.awaited:
                siblings = (part.trace_id, part.parent_id, part.operation or part.name, part.call_id)
                candidates[siblings].append(part)
                if part.response:
                    candidates[part.response].append(part)
                # A framework may not know the id of a response that was streamed.
                if part.talk and part.talk.answer:
                    candidates[part.conversation_id, part.talk.exchange, part.talk.answer].append(part)
        for alike in candidates.values():
            for outer, inner in pairwise(alike):
                if _are_twins(outer, inner) and inner not in self.ancestors(outer):
                    self.parent[inner] = outer

    def _nest_sub_agents(self) -> None:
        """Some instrumentations put a sub-agent beside the agent whose tool ran it."""
        tools = defaultdict(list)
        for part in self.parts:
            if part.kind == "tool":
                tools[part.trace_id].append(part)
            elif part.role == "agent":
                running = tools[part.trace_id] = [
                    tool for tool in tools[part.trace_id] if tool.end >= part.start
                ]
                tool = next(
                    (one for one in running[::-1] if one.start < part.start and part.end <= one.end), None
                )
                if tool and self._may_adopt(tool, part):
                    self.parent[part] = tool

    def _may_adopt(self, tool: Part, agent: Part) -> bool:
        """An agent cannot go under this tool if it is already under a tool, or if it called this one."""
        if any(above.kind == "tool" for above in self.ancestors(agent)):
            return False
        return all(above.agent != agent.agent for above in self.ancestors(tool) if above.role == "agent")

    def _top_down(self) -> list[Part]:
        children = defaultdict(list)
        for part in self.parts:
            children[self.parent[part]].append(part)
        reached = list(children[None])
        for part in reached:
            reached += children.get(part, ())
        if len(reached) == len(self.parts):
            return reached
        self._cut_circles(set(reached))
        return self._top_down()

    def _cut_circles(self, seen: set[Part]) -> None:
        """Makes a root of the earliest part of each circle of parents."""
        for start in self.parts:
            path, part = [], start
            while part not in seen:
                seen.add(part)
                path.append(part)
                part = self.parent[part] or part
            if part in path:
                self.parent[in_order(path[path.index(part) :])[0]] = None

    def _index(self) -> None:
        # The nearest call or agent above each part.
        holder: dict[Part, Part | None] = {}
        for part in self.top_down:
            if not (parent := self.parent[part]):
                self.root[part] = part
                self.caller[part] = self.tool[part] = holder[part] = None
                continue
            self.root[part] = self.root[parent]
            self.caller[part] = parent if parent.kind else self.caller[parent]
            self.tool[part] = parent if parent.kind == "tool" else self.tool[parent]
            outer = holder[part] = parent if parent.kind or parent.role == "agent" else holder[parent]
            if part.kind and outer and _is_same_call(outer, part):
                self.wrapped[outer].append(part)


def _are_twins(outer: Part, inner: Part) -> bool:
    if outer.producer == inner.producer or inner.start >= outer.end:
        return False
    return outer.response == inner.response if outer.response and inner.response else inner.end <= outer.end


def _is_same_call(outer: Part, inner: Part) -> bool:
    if outer.kind == inner.kind == "tool":
        same_id = outer.call_id == inner.call_id or not (outer.call_id and inner.call_id)
        return same_id and (outer.name, outer.retrieval) == (inner.name, inner.retrieval)
    # An operation that a framework made up is only a step if there is a model call inside it.
    is_wrapper = outer.operation == inner.operation or outer.operation not in MODEL_OPERATIONS
    return outer.kind == inner.kind and is_wrapper
