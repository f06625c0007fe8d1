from dataclasses import dataclass
from typing import Any

from apps.access.gate import Person
from apps.access.models import AccessRequest
from apps.access.request_summaries import summary_of
from apps.approvals import policy, selectors
from apps.approvals.changes import Change
from apps.approvals.models import Comment, Diff, Topic

SHOWN_CHANGES = 3


@dataclass(frozen=True)
class DiffRow:
    diff: Diff
    changes: list[Change]
    more: int


@dataclass(frozen=True)
class RequestRow:
    asked: AccessRequest
    summary: str


def row_of(topic: Topic) -> DiffRow | RequestRow:
    """Summarises a topic for a list. Sensitive changes come first, so that harmless ones cannot hide them."""
    if isinstance(topic, AccessRequest):
        return RequestRow(topic, summary_of(topic))
    changes = sorted(policy.changes_of(topic), key=lambda change: not change.sensitive_because)
    return DiffRow(topic, changes[:SHOWN_CHANGES], len(changes[SHOWN_CHANGES:]))


def activity_of(diff: Diff) -> list[Comment | Diff]:
    """Returns the comments in order of time, with the diff itself inserted at the moment it was decided."""
    entries: list[Comment | Diff] = list(selectors.comments_on(diff))
    if diff.decided_at:
        entries.insert(sum(entry.created_at <= diff.decided_at for entry in entries), diff)
    return entries


def approval_context(diff: Diff, person: Person) -> dict[str, Any]:
    """What a diff changes and who must approve it, whether or not it has been proposed yet."""
    return {
        "diff": diff,
        "changes": policy.changes_of(diff),
        "approvers": policy.approvers(diff),
        "why_not": policy.why_not_approver(person, diff),
        "needs_second_person": policy.needs_second_person(diff),
    }
