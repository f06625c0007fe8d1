"""Lists everyone and everything that has access, now or at the end of an earlier UTC day."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone
from django.utils.translation import gettext as _

from apps.access.models import AccessRequest, Grant, PersonalToken, User
from apps.audit.models import Receipt
from apps.audit.uses import earlier_uses
from apps.complaints.models import Referral
from apps.core.crypto.vault import ORGANISATION
from apps.core.days import day_of, start_of
from apps.core.db.locks import lock
from apps.core.errors import Invalid
from apps.reviews.entries import Entry, Gap, Inventory, LastUse, Right
from apps.reviews.history import Account, Given, History, Placed
from apps.spaces.models import Key, Source, Space


@transaction.atomic
def take_inventory(as_of: date | None = None) -> Inventory:
    today = day_of(timezone.now())
    if as_of and as_of > today:
        raise Invalid("as_of", _("choose today or an earlier day, in UTC"))
    # Otherwise a change that commits between two of the queries would look like a role with no receipt.
    lock("people", shared=True)
    return _Stocktaking(None if as_of == today else as_of).inventory()


class _Stocktaking:
    def __init__(self, day: date | None) -> None:
        self._day = day
        self._until = start_of(day + timedelta(days=1)) if day else timezone.now()
        self._history = History()
        self._users = {str(user.id): user for user in User.objects.all()}
        self._slugs: dict[UUID | None, str] = dict(Space.objects.values_list("id", "slug"))
        self._sources: dict[UUID | None, Source] = {source.id: source for source in Source.objects.all()}
        self._stored = self._stored_accounts()
        accounts = self._history.accounts(self._until) if day else self._stored
        self._active = {user_id: account for user_id, account in accounts.items() if account.active}
        self._tokens = list(self._live(PersonalToken.objects.all()))
        # A key that needed approval gave no access before it was approved.
        approved_later = AccessRequest.objects.filter(key=OuterRef("id"), decided_at__gte=self._until)
        self._keys = list(self._live(Key.objects.filter(~Exists(approved_later), awaits_approval=False)))
        self._service_tokens = list(PersonalToken.objects.filter(user__is_service=True))
        ids = [*self._active, *(str(row.pk) for row in (*self._tokens, *self._service_tokens, *self._keys))]
        self._earlier_uses = earlier_uses(ids, day) if day else {}

    def inventory(self) -> Inventory:
        entries = [*self._people_and_their_tokens(), *self._source_keys()]
        restores = Receipt.objects.filter(chain_id=ORGANISATION, action="backup.restored")
        undecided = Q(decided_at=None) | Q(decided_at__gte=self._until)
        counts: dict[Any, int] = {
            "before_start": not any(user.created_at < self._until for user in self._users.values()),
            "no_roles": sum(not account.roles for account in self._active.values()),
            "last_use": sum(not entry.last_use.known for entry in entries),
            "damaged_receipts": self._history.damaged,
            "unexplained_roles": self._unexplained(),
            "scim": bool(settings.SCIM_TOKENS) and not self._day,
            "pending_requests": AccessRequest.objects.filter(undecided, created_at__lt=self._until).count(),
            "restored": restores.filter(at__gte=self._until).count(),
        }
        at = self._until - timedelta(microseconds=1) if self._day else self._until
        return Inventory(at, entries, [Gap(code, int(count)) for code, count in counts.items() if count])

    def _stored_accounts(self) -> dict[str, Account]:
        """What the gate would allow now, whether or not the receipts agree."""
        accounts = {user_id: Account(user.email, user.is_active) for user_id, user in self._users.items()}
        for grant in Grant.objects.select_related("permission", "content_type").order_by("id"):
            place = None if grant.content_type.model == "organisation" else UUID(grant.object_pk)
            given = (grant.granted_by, grant.granted_at, grant.approved_by or None)
            accounts[str(grant.user_id)].roles[grant.permission.codename, place] = given
        return accounts

    def _unexplained(self) -> int:
        told = self._history.accounts()
        return sum(
            (stored.active, stored.roles.keys()) != (account.active, account.roles.keys())
            for user_id, stored in self._stored.items()
            for account in [told.get(user_id, Account())]
        )

    def _live(self, credentials: QuerySet[Any]) -> QuerySet[Any]:
        return credentials.filter(
            Q(revoked_at=None) | Q(revoked_at__gte=self._until),
            Q(expires_at=None) | Q(expires_at__gte=self._until),
            created_at__lt=self._until,
        ).order_by("created_at", "id")

    def _people_and_their_tokens(self) -> Iterator[Entry]:
        issuers, leaves = self._history.token_issuers(), self._leaves_to_read()
        tokens: dict[str, list[PersonalToken]] = {}
        for token in self._tokens:
            tokens.setdefault(str(token.user_id), []).append(token)
        for user_id, account in sorted(self._active.items(), key=lambda pair: pair[1].email):
            user, rights = self._users[user_id], [self._right(*pair) for pair in account.roles.items()]
            if rights and user.is_service:
                yield Entry("service_account", user_id, account.email, rights, self._service_use(user))
            elif rights:
                last_use = self._last_use(user_id, user.last_login)
                yield Entry("person", user_id, account.email, rights + leaves[user_id], last_use)
            for token in tokens.get(user_id, ()):
                yield self._token(token, account, rights, issuers.get(str(token.id)))

    def _leaves_to_read(self) -> dict[str, list[Right]]:
        """By reader. They come from receipts, because a referral is deleted with its conversation."""
        acts = Receipt.objects.filter(
            chain_id__in=[space_id for space_id in self._slugs if space_id],
            action__in=["reading.granted", "reading.ended"],
            at__lt=self._until,
        )
        last_acts = {receipt.target: receipt for receipt in acts.order_by("seq") if not receipt.fault()}
        open_now = Referral.objects.filter(readable_until__gt=self._until).values_list("id", flat=True)
        targets = last_acts if self._day else [f"referral:{one}" for one in open_now]
        leaves = defaultdict(list)
        for act in filter(None, map(last_acts.get, targets)):
            if (
                "until" in act.detail
                and (until := datetime.fromisoformat(act.detail["until"])) >= self._until
            ):
                space = self._slugs[act.chain_id]
                leave = Right("read_one_conversation", space, None, act.actor_label, act.at, until=until)
                leaves[act.detail["reader_id"]].append(leave)
        return leaves

    def _service_use(self, account: User) -> LastUse:
        """It never signs in, so this is the last use of any token that it has had."""
        uses = (
            self._last_use(str(token.id), token.last_used_at).at
            for token in self._service_tokens
            if token.user_id == account.id
        )
        return LastUse(max(filter(None, uses), default=None))

    def _right(self, placed: Placed, given: Given) -> Right:
        role, place = placed
        source = self._sources.get(place)
        space = self._slugs.get(source.space_id if source else place, str(place) if place else None)
        return Right(role, space, source.name if source else None, *given)

    def _token(self, token: PersonalToken, owner: Account, held: list[Right], issuer: str | None) -> Entry:
        space = self._slugs[token.space_id]
        reaching = dict.fromkeys((right.name, right.source) for right in held if right.space in (None, space))
        last_use = self._last_use(str(token.id), token.last_used_at)
        if (since := token.use_noted_since) and not last_use.at:
            last_use = LastUse(known=False, none_since=since if since < self._until else None)
        return Entry(
            "token",
            str(token.id),
            token.label,
            [Right(role, space, source, issuer, token.created_at) for role, source in reaching],
            last_use,
            holder=owner.email,
            holder_id=str(token.user_id),
            expires_at=token.expires_at,
        )

    def _source_keys(self) -> list[Entry]:
        issues = Receipt.objects.filter(chain_id__in=Space.objects.values("id"), action="key.issued")
        issuers = {receipt.target: receipt.actor_label for receipt in issues if not receipt.fault()}
        created = dict(Key.objects.values_list("id", "created_at"))
        approvers = dict(AccessRequest.objects.exclude(key=None).values_list("key_id", "decided_by_label"))
        entries = []
        for key in self._keys:
            source, issuer = self._sources[key.source_id], issuers.get(f"key:{key.id}")
            space = self._slugs[source.space_id]
            # A rotation overwrites the old key's expiry, so what it was before then is not known.
            rotated_later = key.replaced_by and created[key.replaced_by] >= self._until
            entry = Entry(
                "key",
                key.id,
                key.label,
                [
                    Right(scope, space, None, issuer, key.created_at, approvers.get(key.id))
                    for scope in key.scopes
                ],
                self._last_use(key.id, key.last_used_at),
                holder=source.name,
                holder_id=str(source.id),
                expires_at=None if rotated_later else key.expires_at,
            )
            entries.append((space, source.name, entry))
        return [entry for _space, _name, entry in sorted(entries, key=lambda row: row[:2])]

    def _last_use(self, credential_id: str, latest: datetime | None) -> LastUse:
        last = self._earlier_uses.get(credential_id, latest)
        # Version 0.2.0 kept only the latest use, which says nothing about the days before it.
        return LastUse(known=False) if self._day and last and last >= self._until else LastUse(last)
