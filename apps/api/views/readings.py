from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from django.urls import path
from msgspec import Meta, Struct

from apps.access.rules import Action
from apps.api.responses import Listing
from apps.api.routing import ApiView, Caller, Cursor, PageQuery, route
from apps.complaints import readings, referrals
from apps.complaints.models import Referral
from apps.conversations.models import Message
from apps.conversations.selectors import conversation_key
from apps.core.damage import Damage
from apps.core.db.paging import paginate
from apps.core.wire import Id, Wire


class NewReading(Wire):
    conversation_id: Id
    reason: str
    ticket: str = ""


class Leave(Wire):
    hours: Annotated[int, Meta(ge=1, le=readings.MAX_HOURS)] = readings.DEFAULT_HOURS


class Decline(Wire):
    reason: str


class MessageQuery(Wire):
    cursor: Cursor | None = None


class ReadingOut(Struct):
    reading_id: UUID
    conversation_key: UUID
    status: Literal["waiting", "granted", "over", "declined"]
    reader_id: str
    reader_label: str
    reason: str
    ticket: str | None
    created_at: datetime
    decided_by_label: str | None
    decided_at: datetime | None
    decision_reason: str | None
    readable_until: datetime | None


class Said(Struct):
    occurred_at: datetime
    speaker: str
    channel: str
    content_type: str
    text: str | None


class Transcript(Listing[Said]):
    # The names of the messages that could not be opened.
    damaged: list[str]


def _reading_out(reading: Referral) -> ReadingOut:
    status: Literal["waiting", "granted", "over", "declined"] = "waiting"
    if reading.status == Referral.Status.DECLINED:
        status = "declined"
    elif reading.readable_until:
        status = "granted" if reading.is_readable else "over"
    return ReadingOut(
        reading_id=reading.id,
        conversation_key=reading.conversation_id,
        status=status,
        reader_id=reading.reader_id,
        reader_label=reading.referred_by,
        reason=reading.reason,
        ticket=reading.ticket or None,
        created_at=reading.created_at,
        decided_by_label=reading.granted_by or reading.declined_by or None,
        decided_at=reading.closed_at,
        decision_reason=reading.answer or None,
        readable_until=reading.readable_until,
    )


def _reading(caller: Caller, reading_id: UUID) -> Referral:
    return readings.reading_for(caller.person, caller.space, reading_id)


class Readings(ApiView):
    @route(Action.ASK_TO_READ)
    def get(self, caller: Caller, query: PageQuery) -> Listing[ReadingOut]:
        """The caller's requests to read, newest first. Security sees everyone's."""
        found = readings.readings_for(caller.person, caller.space)
        page = paginate(found, ("-created_at", "-id"), query.cursor, query.limit)
        return Listing(list(map(_reading_out, page.items)), page.next_cursor)

    @route(Action.ASK_TO_READ, status=201)
    def post(self, caller: Caller, body: NewReading) -> ReadingOut:
        """Ask security for leave to read one conversation's messages."""
        key, kind = conversation_key(caller.space, body.conversation_id), Referral.Kind.READING
        return _reading_out(
            referrals.refer(
                caller.space, key, kind, reason=body.reason, ticket=body.ticket, actor=caller.actor
            )
        )


class Grant(ApiView):
    @route(Action.GRANT_READING)
    def post(self, caller: Caller, reading_id: UUID, body: Leave) -> ReadingOut:
        """Let the person who asked read it, for `hours` from now."""
        readings.grant(_reading(caller, reading_id), hours=body.hours, reviewer=caller.person)
        return _reading_out(_reading(caller, reading_id))


class DeclineReading(ApiView):
    @route(Action.GRANT_READING)
    def post(self, caller: Caller, reading_id: UUID, body: Decline) -> ReadingOut:
        """Turn it down, with a reason that the person who asked can read."""
        referrals.decline(_reading(caller, reading_id), reason=body.reason, actor=caller.actor)
        return _reading_out(_reading(caller, reading_id))


class End(ApiView):
    @route(Action.GRANT_READING)
    def post(self, caller: Caller, reading_id: UUID) -> ReadingOut:
        """End a leave to read before its time."""
        readings.end(_reading(caller, reading_id), reviewer=caller.person)
        return _reading_out(_reading(caller, reading_id))


class Messages(ApiView):
    @route(Action.ASK_TO_READ)
    def get(self, caller: Caller, reading_id: UUID, query: MessageQuery) -> Transcript:
        """What the customer said and was told, oldest first. Each call leaves a receipt."""
        damage = Damage[Message]()
        page = readings.read(_reading(caller, reading_id), query.cursor, damage, reader=caller.person)
        said = [
            Said(
                one.occurred_at,
                one.speaker.role,
                one.channel,
                one.content.type if one.content else "text",
                one.text,
            )
            for one in page.items
        ]
        return Transcript(said, page.next_cursor, damage.names)


urlpatterns = [
    path("v1/readings", Readings.as_view()),
    path("v1/readings/<uuid:reading_id>/grant", Grant.as_view()),
    path("v1/readings/<uuid:reading_id>/decline", DeclineReading.as_view()),
    path("v1/readings/<uuid:reading_id>/end", End.as_view()),
    path("v1/readings/<uuid:reading_id>/messages", Messages.as_view()),
]
