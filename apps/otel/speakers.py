"""Tells the spans of a turn that hold the conversation from those that hold an agent's internal prompts.

To a model, a classifier's template or a sub-agent's task is as much a `user` message as the customer's words.
"""

from collections import defaultdict

from apps.otel.parts import Part
from apps.otel.talk import Talk
from apps.otel.tree import Tree


def speakers_among(parts: list[Part], in_sub_agents: set[Part], tree: Tree) -> list[Part]:
    """Returns the parts whose messages are what the customer and the agent said to each other.

    All of `parts` have a `talk`, are in order of time, and are not below a tool.
    """
    # The text of a span that is left out here cannot be got back later. So a span is left out only in favour
    # of one that is known to be in the same subtree.
    subtrees = defaultdict(list)
    for part in parts:
        if part not in in_sub_agents:
            root = tree.root[part]
            subtrees[root.trace_id, root.parent_id or root.span_id].append(part)
    speakers = {speaker for subtree in subtrees.values() for speaker in _speakers(subtree)}
    # After a transfer, the sub-agent answers the customer's own message.
    questions = {_talk(part).question for part in speakers}
    return [
        part
        for part in parts
        if part in speakers or (part in in_sub_agents and _talk(part).question in questions)
    ]


def _speakers(parts: list[Part]) -> list[Part]:
    calls = [part for part in parts if part.kind]
    runs = [part for part in parts if not part.kind]
    if not calls:
        return runs
    # An agent's own input is what the customer said. If no call has it, each wrapped it in a template.
    questions = {"", *(_talk(call).question for call in calls)}
    if runs and _talk(runs[0]).answer and _talk(runs[0]).question not in questions:
        return runs[:1]
    main = max(calls, key=_likeness_to_a_conversation)
    speakers = [call for call in calls if _is_same_agent(call, main)]
    return speakers if any(_talk(call).answer for call in speakers) else speakers + runs[:1]


def _likeness_to_a_conversation(call: Part) -> tuple[bool, int, int, int]:
    """Ranks model calls by how likely each is to be the one that answers the customer.

    That call usually has the tools and the history. A shorter question ranks higher, because a longer one may be
    a template around the customer's words.
    """
    talk = _talk(call)
    uses_tools = call.offers_tools or talk.requests_tool or talk.follows_tool
    return uses_tools, talk.history_length, -talk.question_length, call.start


def _is_same_agent(call: Part, main: Part) -> bool:
    """Two calls for one question can have different instructions, as after a handoff, and still match."""
    talk = _talk(call)
    if talk.instructions == _talk(main).instructions:
        return True
    return talk.question == _talk(main).question and (talk.requests_tool or talk.follows_tool)


def _talk(part: Part) -> Talk:
    assert part.talk
    return part.talk
