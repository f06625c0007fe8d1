"""Creates and edits sources on a person's behalf.

The policy releases history by a source's purposes, vendor, audience and ceiling, so changing those can release
as much as a new rule would. In production that part of a change waits for a second person, as the rule would.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from django.db import transaction
from msgspec.structs import replace

from apps.access.gate import Person
from apps.access.models import AccessRequest
from apps.access.services import requests, rule
from apps.core.db.locks import lock
from apps.core.errors import Invalid
from apps.recall.exposure import SourceEdit
from apps.spaces.models import Source, Space
from apps.spaces.services import sources
from apps.spaces.services.sources import SourceFields, edited_copy, fields_of, recall_fields_of


@transaction.atomic
def create_source(space: Space, fields: SourceFields, *, author: Person) -> Source:
    if not space.is_production:
        return sources.create_source(space, fields, actor=author.actor)
    lock("people")
    wanted = sources.draft_source(space, fields)
    allowed = _allowed_at_once(edited_copy(wanted, {"purposes": [], "vendor": None}), wanted)
    source = sources.create_source(space, replace(fields, **recall_fields_of(allowed)), actor=author.actor)
    _ask_for_the_rest(source, wanted, author)
    return source


@transaction.atomic
def edit_source(source: Source, changes: Mapping[str, Any], *, author: Person) -> Source:
    if not source.space.is_production:
        return sources.edit_source(source, changes, actor=author.actor)
    # Two edits that each release nothing more might do so together, so they take turns.
    lock("people")
    sources.lock_live_source(source)
    wanted = edited_copy(source, changes)
    allowed = _allowed_at_once(source, wanted)
    sources.edit_source(source, fields_of(wanted) | recall_fields_of(allowed), actor=author.actor)
    _ask_for_the_rest(source, wanted, author)
    return source


def request_for(source: Source) -> AccessRequest | None:
    return requests.pending(source=source).first()


def _allowed_at_once(source: Source, wanted: Source) -> Source:
    """Returns the source with as much of the change as releases nothing more, so that narrowing never waits."""
    edit = SourceEdit(source)
    if not edit.releases_more(wanted):
        return wanted
    allowed = source
    # It takes two rounds, because an audience limits the ceiling, and either may have to change first.
    for step in 2 * list(_steps(source, wanted)):
        with suppress(Invalid):
            if not edit.releases_more(candidate := edited_copy(allowed, step)):
                allowed = candidate
    return allowed


def _steps(source: Source, wanted: Source) -> Iterator[dict[str, Any]]:
    """Each field alone. The first step drops purposes, and adds those that no rule names."""
    named = {one.purpose for one in source.space.policy.rules}
    yield {"purposes": [one for one in wanted.purposes if one in source.purposes or one not in named]}
    for name, value in recall_fields_of(wanted).items():
        yield {name: value}


def _ask_for_the_rest(source: Source, wanted: Source, author: Person) -> None:
    before, after = recall_fields_of(source), recall_fields_of(wanted)
    if before != after:
        requests.open_request(
            requests.Kind.WIDER_RECALL,
            [source.space],
            author=author.user,
            source=source,
            source_change={"before": before, "after": after},
            actor=author.actor,
        )
    rule.keep_up()
