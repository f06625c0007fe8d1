"""The gate identifies the caller and decides what they may do. It reads roles and keys for each request."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.functional import cached_property
from django.utils.translation import gettext as _

from apps.access.models import Grant, PersonalToken, User
from apps.access.rules import RULES, SERVICE_ACTIONS, Action
from apps.access.services.rule import keep_up
from apps.audit.actors import Actor
from apps.audit.uses import note_use
from apps.core.crypto.tokens import fingerprint
from apps.core.db.compiled import Compiled
from apps.core.errors import Forbidden, NotFound, Unauthenticated
from apps.spaces.models import Key, Source, Space
from apps.spaces.selectors import all_spaces
from apps.spaces.services import keys

_WHOLE_ORGANISATION = "organisation"


@Compiled
def _grants_of(user_id: UUID) -> QuerySet[Any, Any]:
    grants = Grant.objects.filter(user_id=user_id, user__is_active=True)
    return grants.values_list("permission__codename", "content_type__model", "object_pk")


class Person:
    def __init__(self, user: User, token_issuer_id: UUID | None = None) -> None:
        self.user = user
        # For a service account, the person who issued the token that it came with.
        self.token_issuer_id = token_issuer_id
        self.actor = Actor("person", str(user.id), user.email)

    def roles_in(self, space: Space | None) -> set[str]:
        """Returns the roles that apply in `space`, or those on the whole organisation if `space` is None."""
        roles = set(self._held[_WHOLE_ORGANISATION])
        if space:
            roles |= self._held[str(space.id)]
            if space.id in self._vendor_sources.values():
                roles.add("vendor")
        return roles

    def may(self, action: Action, space: Space | None) -> bool:
        return bool(self._roles_allowing(action, space))

    def require(self, action: Action, space: Space | None) -> None:
        if space and not self.roles_in(space):
            raise NotFound(_("There is no such space."))
        if self.may(action, space):
            return
        rule = RULES[action]
        if not rule.roles:
            raise Forbidden(_("This takes a source key, not a personal token."))
        if self.user.is_service and action not in SERVICE_ACTIONS:
            raise Forbidden(_("A service account can only read settings and propose changes to them."))
        message = (
            _("This needs one of these roles on the whole organisation: %(roles)s.")
            if rule.organisation_wide
            else _("This needs one of these roles: %(roles)s.")
        )
        raise Forbidden(message % {"roles": ", ".join(sorted(rule.roles))})

    def may_hand_out(self, scopes: Collection[str], space: Space) -> bool:
        """Whoever issues a key could use it, so only someone who may hold and erase can issue an `admin` key.

        The same people rotate and revoke such a key.
        """
        return "admin" not in scopes or self.may(Action.HOLD_AND_ERASE, space)

    def require_to_hand_out(self, scopes: Collection[str], space: Space) -> None:
        if not self.may_hand_out(scopes, space):
            raise Forbidden(_("A key with the admin scope needs the admin or security role."))

    def sources(self, action: Action, space: Space) -> QuerySet[Source]:
        """Returns the sources that they may use this action on. A vendor gets only its own."""
        if self._roles_allowing(action, space) - {"vendor"}:
            return space.sources.all()
        return space.sources.filter(id__in=list(self._vendor_sources))

    @cached_property
    def spaces(self) -> list[Space]:
        return [space for space in all_spaces() if self.roles_in(space)]

    def _roles_allowing(self, action: Action, space: Space | None) -> set[str]:
        if self.user.is_service and action not in SERVICE_ACTIONS:
            return set()
        rule = RULES[action]
        allowed = rule.roles | rule.sandbox_roles if space and not space.is_production else rule.roles
        return self.roles_in(None if rule.organisation_wide else space) & allowed

    @cached_property
    def _held(self) -> dict[str, set[str]]:
        held = defaultdict(set)
        for role, model, pk in _grants_of(self.user.id):
            held[_WHOLE_ORGANISATION if model == "organisation" else pk].add(role)
        return held

    @cached_property
    def _vendor_sources(self) -> dict[UUID, UUID]:
        ids = [pk for pk, roles in self._held.items() if "vendor" in roles]
        return dict(Source.objects.filter(id__in=ids).values_list("id", "space_id")) if ids else {}


class KeyHolder:
    def __init__(self, key: Key) -> None:
        self.key = key
        self.actor = Actor("key", key.id, key.source.name, key.source.audience)

    def may(self, action: Action, space: Space | None) -> bool:
        at_home = space is not None and space.id == self.key.source.space_id
        return at_home and any(needed.issubset(self.key.scopes) for needed in RULES[action].scopes)

    def require(self, action: Action, space: Space | None) -> None:
        if self.may(action, space):
            return
        if not (scopes := RULES[action].scopes):
            raise Forbidden("This takes a personal token, not a source key.")
        names = " or ".join(" with ".join(f"`{scope}`" for scope in sorted(needed)) for needed in scopes)
        # For a batch of events, the protocol uses `scope_missing` only on single items, not on the whole
        # request.
        code = "forbidden" if action is Action.SEND_EVENTS else "scope_missing"
        raise Forbidden(f"This key needs the scope {names}.", code=code)

    def sources(self, action: Action, space: Space) -> QuerySet[Source]:
        return space.sources.all()


Principal = Person | KeyHolder


def authenticate(credential: str) -> tuple[Principal, Space]:
    """Returns the holder of a source key or a personal token, and the space that the credential is for."""
    if credential.startswith(keys.PREFIX):
        if key := keys.use_key(credential):
            return KeyHolder(key), key.source.space
    else:
        live = PersonalToken.objects.filter(
            revoked_at=None, expires_at__gt=timezone.now(), user__is_active=True
        )
        if token := live.filter(fingerprint=fingerprint(credential)).select_related("user", "space").first():
            if not token.last_used_at:
                keep_up(arriving=token.user)
            note_use(token)
            return Person(token.user, token.issued_by_id), token.space
    raise Unauthenticated("The key or token is unknown, expired or revoked.")
