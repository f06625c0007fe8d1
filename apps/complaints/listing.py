"""The list of conversations, for its page and its route."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from apps.audit.actors import Actor
from apps.complaints.summaries import Summary, summarise
from apps.search.matching import Excerpt
from apps.search.results import Results
from apps.spaces.models import Space
from apps.turns.queries.gists import Gist, read_conversation_gists, record_listing


@dataclass(frozen=True)
class Described:
    summary: Summary
    # None for a reader who may not read turns.
    gist: Gist | None
    # Where a search by text matched. They take the place of the gist.
    excerpts: list[Excerpt] | None = None


def describe_conversations(
    space: Space, keys: Sequence[UUID], *, with_text: bool, actor: Actor
) -> list[Described]:
    """Describes those that still exist, in the same order, and leaves one receipt unless there are none."""
    found = summarise(space, keys)
    summaries = {found[key].key: found[key] for key in keys if key in found}
    groups = {key: summary.keys for key, summary in summaries.items()}
    gists = read_conversation_gists(space, groups, actor=actor) if with_text else {}
    if groups and not with_text:
        aliases = [key for group in groups.values() for key in group]
        record_listing(space, "conversations.looked_up", list(groups), aliases, actor=actor)
    return [Described(summary, gists.get(key)) for key, summary in summaries.items()]


def describe_found(space: Space, results: Results[UUID]) -> list[Described]:
    """Describes the results of a search by text, which has left its own receipt."""
    found = summarise(space, results.items)
    with_excerpts = zip(results.items, results.excerpts, strict=True)
    return [Described(found[key], None, excerpts) for key, excerpts in with_excerpts if key in found]
