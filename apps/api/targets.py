"""How a body names the target of a hold or an erasure."""

from typing import Annotated

from msgspec import Meta

from apps.conversations.handles import Handle
from apps.conversations.items import ObjectRef
from apps.core.errors import Invalid
from apps.core.wire import Id, Wire
from apps.privacy.targets import Target, conversation_target, named_target, task_target
from apps.spaces.models import Space

Reason = Annotated[str, Meta(min_length=1, max_length=1000)]

_INSTEAD = "Name a conversation_id, a task_id or a handle."
NOT_KEPT_HERE = {
    "profile": f"this server resolves no identities, so it has no profiles. {_INSTEAD}",
    "object": f"this server keeps turns by conversation, and none by business object. {_INSTEAD}",
}


class NamesTarget(Wire, kw_only=True):
    conversation_id: Id | None = None
    task_id: Id | None = None
    handle: Handle | None = None
    object: ObjectRef | Id | None = None


def target_named(space: Space, body: NamesTarget) -> Target:
    if body.object:
        raise Invalid("body.object", NOT_KEPT_HERE["object"])
    targets = [
        body.conversation_id and conversation_target(space, body.conversation_id),
        body.task_id and task_target(space, body.task_id),
        body.handle and named_target(space, body.handle, "body.handle"),
    ]
    named = [target for target in targets if target]
    if len(named) != 1:
        raise Invalid("body", "expected exactly one of conversation_id, task_id and handle")
    return named[0]
