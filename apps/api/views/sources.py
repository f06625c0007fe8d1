from datetime import datetime, timedelta
from functools import partial
from typing import Annotated
from uuid import UUID

from django.urls import path
from msgspec import UNSET, Meta, Struct, UnsetType, to_builtins
from msgspec.structs import asdict

from apps.access.gate import Person
from apps.access.rules import Action
from apps.access.services.guarded_keys import hand_out, request_for
from apps.api.bodies import MIB, Limits
from apps.api.responses import Reply, linked
from apps.api.routing import ApiView, Caller, PageQuery, route
from apps.approvals import sources as guarded
from apps.audit.models import Receipt
from apps.core.db.paging import paginate
from apps.core.errors import Invalid
from apps.core.links import public_url
from apps.core.wire import Moment, Name, Wire
from apps.otel.unused import Unused, unused_of
from apps.spaces.models import Key, Source
from apps.spaces.selectors import key_of, source_among, source_in
from apps.spaces.services.keys import DEFAULT_GRACE, MAX_GRACE, IssuedKey, issue_key, revoke_key, rotate_key
from apps.spaces.services.sources import (
    Operations,
    Purposes,
    SourceFields,
    fields_of,
    revoke_source,
)
from apps.spaces.vocabulary import Audience, Scope, Verification
from apps.turns.ingest.dry_run import DryRun, dry_run
from apps.turns.queries.checkup import Checkup, check_up

OLDEST_FIRST = ("created_at", "id")


class SpaceQuery(PageQuery):
    space_id: UUID | None = None


class NewSource(SourceFields, kw_only=True):
    space_id: UUID


class SourceOut(NewSource, kw_only=True, omit_defaults=False):
    source_id: UUID
    revoked_at: datetime | None


class SavedSource(SourceOut, kw_only=True):
    # Set while a change that would release more history waits for a second person. The other members are in force.
    request_id: UUID | None


class SourceChanges(Wire):
    name: Name | UnsetType = UNSET
    audience: Audience | UnsetType = UNSET
    vendor: Name | UnsetType | None = UNSET
    channel: Name | UnsetType | None = UNSET
    purposes: Purposes | UnsetType = UNSET
    verification_ceiling: Verification | UnsetType = UNSET
    confirms_before_acting: bool | UnsetType = UNSET
    navigation_enabled: bool | UnsetType = UNSET
    trusted_action_ops: Operations | UnsetType = UNSET
    critical: bool | UnsetType = UNSET


class Rotation(Wire):
    grace_seconds: Annotated[int, Meta(ge=0, le=int(MAX_GRACE.total_seconds()))] = int(
        DEFAULT_GRACE.total_seconds()
    )


class NewKey(Wire):
    scopes: Annotated[list[Scope], Meta(max_length=32)] | None = None
    label: Name | None = None
    expires_at: Moment | None = None


class KeyOut(Struct):
    key_id: str
    source_id: UUID
    label: str | None
    scopes: list[str]
    status: str
    created_at: datetime
    last_used_at: datetime | None
    expires_at: datetime | None
    revoked_at: datetime | None
    replaced_by: str | None


class IssuedOut(Struct):
    key: KeyOut
    secret: str
    # The agent must set this as NIADRA_BASE_URL, or the SDK sends to its vendor.
    base_url: str
    # Set if the key works only once a second person has approved this request.
    request_id: UUID | None


class RevokeRequest(Wire):
    reason: str | None = None


class Revocation(Struct):
    seq: int
    space_id: UUID
    kind: str
    source_id: UUID
    key_id: str | None
    revoked_key_ids: list[str]
    at: datetime
    revoked_at: datetime


def _source_out(source: Source) -> SourceOut:
    return SourceOut(
        **fields_of(source), space_id=source.space_id, source_id=source.id, revoked_at=source.revoked_at
    )


def _saved_out(source: Source) -> SavedSource:
    request = guarded.request_for(source)
    return SavedSource(**asdict(_source_out(source)), request_id=request.id if request else None)


def _key_out(key: Key) -> KeyOut:
    times = (key.created_at, key.last_used_at, key.expires_at, key.revoked_at)
    return KeyOut(
        key.id, key.source_id, key.label or None, key.scopes, key.status, *times, key.replaced_by or None
    )


def _issued_out(caller: Caller, issued: IssuedKey) -> IssuedOut:
    request = request_for(issued.key)
    base_url = public_url(caller.request)
    return IssuedOut(_key_out(issued.key), issued.secret, base_url, request.id if request else None)


def _revocation(receipt: Receipt, source_id: UUID, key_id: str | None = None) -> Revocation:
    kind, key_ids = ("key", [key_id]) if key_id else ("source", receipt.item_ids)
    return Revocation(receipt.seq, receipt.chain_id, kind, source_id, key_id, key_ids, receipt.at, receipt.at)


def _reason(caller: Caller, body: RevokeRequest) -> str:
    """Returns the reason for a revocation. A person must give one, unless the request has an Idempotency-Key.

    The protocol's emergency revocation has no body, and that header is how we recognise it.
    """
    if body.reason is not None:
        return body.reason
    if isinstance(caller.principal, Person) and "Idempotency-Key" not in caller.request.headers:
        raise Invalid("body.reason", "required without an Idempotency-Key")
    return "Cut through the API, with no reason given."


class Sources(ApiView):
    @route(Action.READ_SOURCES)
    def get(self, caller: Caller, query: SpaceQuery) -> Reply[list[SourceOut]]:
        """The space's sources, oldest first. A vendor sees only its own."""
        sources = caller.principal.sources(Action.READ_SOURCES, caller.own_space(query.space_id))
        page = paginate(sources, OLDEST_FIRST, query.cursor, query.limit)
        return linked(caller.request, [_source_out(source) for source in page.items], page.next_cursor)

    @route(Action.CHANGE_SOURCES, status=201)
    def post(self, caller: Caller, body: NewSource) -> SavedSource:
        """Create a source. It has no key yet."""
        return _saved_out(guarded.create_source(caller.own_space(body.space_id), body, author=caller.person))


class OneSource(ApiView):
    @route(Action.READ_SOURCES)
    def get(self, caller: Caller, source_id: UUID) -> SourceOut:
        """One source. A vendor sees only its own."""
        return _source_out(
            source_among(caller.principal.sources(Action.READ_SOURCES, caller.space), source_id)
        )

    @route(Action.CHANGE_SOURCES)
    def patch(self, caller: Caller, source_id: UUID, body: SourceChanges) -> SavedSource:
        """Change the members that are sent. Its keys keep their scopes."""
        source = source_in(caller.space, source_id)
        return _saved_out(guarded.edit_source(source, to_builtins(body), author=caller.person))


class CheckupWithSpans(Checkup):
    # OpenTelemetry spans and log records that made no turn, by the instrumentation that sent them.
    unused_spans: list[Unused]


class SourceCheckup(ApiView):
    @route(Action.READ_KEYS)
    def get(self, caller: Caller, source_id: UUID) -> CheckupWithSpans:
        """What arrived from a source in the last 7 days, what was refused, and what needs attention."""
        source = source_in(caller.space, source_id)
        return CheckupWithSpans(**asdict(check_up(source)), unused_spans=unused_of(source))


class SourceDryRun(ApiView):
    @route(Action.READ_KEYS, limits=Limits(4 * MIB, 16 * MIB))
    def post(self, caller: Caller, source_id: UUID, body: bytes) -> DryRun:
        """Show what intake would do with one turn record, or a batch, from this source. Nothing is stored."""
        return dry_run(source_in(caller.space, source_id), body)


class RevokeSource(ApiView):
    @route(Action.REVOKE, idempotency="optional")
    def post(self, caller: Caller, source_id: UUID, body: RevokeRequest) -> Revocation:
        """End a source and all its keys, for good. What it recorded stays."""
        source = source_in(caller.space, source_id)
        return _revocation(revoke_source(source, reason=_reason(caller, body), actor=caller.actor), source.id)


class Keys(ApiView):
    @route(Action.READ_KEYS)
    def get(self, caller: Caller, source_id: UUID, query: PageQuery) -> Reply[list[KeyOut]]:
        """A source's keys, oldest first, without their secrets."""
        page = paginate(
            source_in(caller.space, source_id).keys.all(), OLDEST_FIRST, query.cursor, query.limit
        )
        return linked(caller.request, [_key_out(key) for key in page.items], page.next_cursor)

    @route(Action.CHANGE_SOURCES, status=201)
    def post(self, caller: Caller, source_id: UUID, body: NewKey) -> IssuedOut:
        """Issue a key. Its secret is shown only here."""
        caller.person.require_to_hand_out(body.scopes or (), caller.space)
        issue = partial(
            issue_key,
            source_in(caller.space, source_id),
            scopes=body.scopes or (),
            label=body.label or "",
            expires_at=body.expires_at,
            actor=caller.actor,
        )
        return _issued_out(caller, hand_out(issue, person=caller.person))


class RotateKey(ApiView):
    @route(Action.CHANGE_SOURCES, status=201)
    def post(self, caller: Caller, source_id: UUID, key_id: str, body: Rotation) -> IssuedOut:
        """Replace a key with one of the same scopes. The old key works for `grace_seconds` more, and 0
        revokes it at once.
        """
        key = key_of(source_in(caller.space, source_id), key_id)
        caller.person.require_to_hand_out(key.scopes, caller.space)
        rotate = partial(rotate_key, key, grace=timedelta(seconds=body.grace_seconds), actor=caller.actor)
        return _issued_out(caller, hand_out(rotate, person=caller.person))


class RevokeKey(ApiView):
    @route(Action.REVOKE_KEYS, idempotency="optional")
    def post(self, caller: Caller, source_id: UUID, key_id: str, body: RevokeRequest) -> Revocation:
        """End one key, from the next request on."""
        key = key_of(source_in(caller.space, source_id), key_id)
        if isinstance(caller.principal, Person):
            caller.principal.require_to_hand_out(key.scopes, caller.space)
        return _revocation(
            revoke_key(key, reason=_reason(caller, body), actor=caller.actor), source_id, key.id
        )


urlpatterns = [
    path("v1/sources", Sources.as_view()),
    path("v1/sources/<uuid:source_id>", OneSource.as_view()),
    path("v1/sources/<uuid:source_id>/checkup", SourceCheckup.as_view()),
    path("v1/sources/<uuid:source_id>/dry-run", SourceDryRun.as_view()),
    path("v1/sources/<uuid:source_id>/keys/<slug:key_id>/rotate", RotateKey.as_view()),
    path("v1/sources/<uuid:source_id>/revoke", RevokeSource.as_view()),
    path("v1/sources/<uuid:source_id>/keys", Keys.as_view()),
    path("v1/sources/<uuid:source_id>/keys/<slug:key_id>/revoke", RevokeKey.as_view()),
]
