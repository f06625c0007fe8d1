from datetime import date
from typing import Literal
from uuid import UUID

from django.urls import path
from msgspec import Struct

from apps.access.rules import Action
from apps.api.responses import Listing
from apps.api.routing import ApiView, Caller, Cursor, PageQuery, route
from apps.core import wire
from apps.core.crypto.signing import public_key
from apps.core.crypto.vault import ORGANISATION
from apps.core.db.paging import paginate
from apps.evidence.selectors import leaf_runs, seal_on, seals_of, stamps_of


class SealView(Struct):
    day: date
    # The exact text that was hashed and signed.
    statement: str
    hash: str
    signature: str
    # The RFC 3161 answer of the time-stamping authority, for the statement. Null if it has none.
    stamp: bytes | None


class SealPage(Struct):
    public_key: str
    items: list[SealView]
    next_cursor: str | None


class LeavesQuery(wire.Wire):
    part: Literal["turns", "messages"] = "turns"
    cursor: Cursor | None = None


class Leaf(Struct):
    index_digest: str
    record_digest: str


def _seals(chain_id: UUID, query: PageQuery) -> SealPage:
    page = paginate(seals_of(chain_id), ("-day",), query.cursor, query.limit)
    stamps = stamps_of(chain_id, [seal.day for seal in page.items])
    views = [SealView(seal.day, **seal.signed, stamp=stamps.get(seal.day)) for seal in page.items]
    return SealPage(public_key(), views, page.next_cursor)


class Seals(ApiView):
    @route(Action.READ_RECEIPTS)
    def get(self, caller: Caller, query: PageQuery) -> SealPage:
        """The space's daily seals, newest first, and the Ed25519 key that signs them."""
        return _seals(caller.space.id, query)


class OrganisationSeals(ApiView):
    @route(Action.READ_ORGANISATION_RECEIPTS)
    def get(self, caller: Caller, query: PageQuery) -> SealPage:
        """The daily seals of the organisation's own receipts, newest first."""
        return _seals(ORGANISATION, query)


class Leaves(ApiView):
    @route(Action.READ_RECEIPTS)
    def get(self, caller: Caller, day: str, query: LeavesQuery) -> Listing[Leaf]:
        """A sealed day's bare digests, 4,096 a page. They give its roots even after the content is gone."""
        seal = seal_on(caller.space.id, wire.convert(day, date, "path.day"))
        page = paginate(leaf_runs(seal.chain_id, seal.day, query.part), ("position",), query.cursor, 1)
        leaves = [Leaf(index.hex(), record.hex()) for run in page.items for index, record in run.pairs()]
        return Listing(leaves, page.next_cursor)


urlpatterns = [
    path("v1/seals", Seals.as_view()),
    path("v1/seals/<str:day>/leaves", Leaves.as_view()),
    path("v1/organisation/seals", OrganisationSeals.as_view()),
]
