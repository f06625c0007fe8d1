"""Tells what is one customer's own from what is other people's, in the conversations where they were named.

An erasure takes a group conversation whole, because deleting too much hurts nobody's privacy. An export must
err the other way, so whatever may be somebody else's is left out.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple
from uuid import UUID

import phonenumbers

from apps.conversations.customers import Customer, all_keys_of, customer_of, customers_in, links_of
from apps.conversations.handles import Handle, normalised
from apps.conversations.items import Identify, StoredItem
from apps.conversations.parties import is_personal, parties_in
from apps.conversations.selectors import open_handle
from apps.core.crypto.vault import Unreadable
from apps.privacy.targets import Target
from apps.spaces.models import Space
from apps.turns.queries.resolver import resolve

_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}+@[\w-]++(?:\.[\w-]++)++", re.ASCII)
# With dots, a number needs at least three groups of digits. Otherwise every decimal would count.
_NUMBER = re.compile(
    r"(?<![A-Za-z\d+])(?<!\d\.)\+?(?:\(?\d[\d ()-]{8,18}\d|\d{2,3}(?:\.\d{1,5}){2,4}(?<=\d{4}))(?![A-Za-z\d])",
    re.ASCII,
)
# A value with more phones and addresses than this is taken for a list of other people, without looking them up.
MOST_CONTACTS = 200


class Named(NamedTuple):
    owner: bool
    others: bool


ONLY_THE_OWNER = Named(owner=True, others=False)


class Owner:
    """The customer whom `target` names, as far as these messages show."""

    def __init__(self, space: Space, target: Target, items: Iterable[StoredItem]) -> None:
        self._space = space
        self._customers: dict[Handle, Customer] = {}
        self._is_other: dict[str, bool] = {}
        # Companies, staff and chat groups, which are named beside the customer and are no other customer.
        self._bystanders: set[Customer] = set()
        parties, declared = set(), set()
        for item in items:
            named = self._parties(item)
            parties.update(named)
            if isinstance(item, Identify):
                declared.update(named)
        self._own = _widened(set(self._spellings_of(target)), parties, declared)
        self._country_codes = {
            _country_code(one.value) for one in self.handles if one.type == "phone_e164"
        } - {None}

    def is_alone_in(self, conversation_keys: Iterable[UUID]) -> bool:
        return set(customers_in(self._space, conversation_keys)) <= self._own | self._bystanders

    def people_in(self, item: StoredItem) -> Named:
        people = set(chain.from_iterable(self._parties(item)))
        return Named(owner=bool(people & self._own), others=bool(people - self._own))

    def others_are_named_in(self, *texts: str) -> bool:
        """Whether one of the texts has the phone number or e-mail address of another stored customer."""
        matches = (found for text in texts for kind in (_ADDRESS, _NUMBER) for found in kind.finditer(text))
        contacts = {found[0] for found in islice(matches, 100 * MOST_CONTACTS)}
        if len(contacts) > MOST_CONTACTS:
            return True
        contacts = {meaning for contact in contacts for meaning in self._meanings_of(contact)}
        if unknown := sorted(contacts - self._is_other.keys()):
            for found in resolve(self._space, unknown):
                self._is_other[found.text] = not set(found.customers) <= self._own | self._bystanders
        return any(self._is_other[contact] for contact in contacts)

    def _meanings_of(self, contact: str) -> list[str]:
        if "@" in contact:
            # The pattern takes in Markdown's underscores, and a next sentence that lacks its space.
            return [contact, contact.strip("_"), contact.rpartition(".")[0]]
        # A number with no country code is most likely from the owner's country, even if the space has none set.
        return [contact, *(f"+{code} {contact}" for code in self._country_codes if contact[0] != "+")]

    @property
    def handles(self) -> list[Handle]:
        return [customer.handle for customer in sorted(self._own, key=lambda customer: customer.label)]

    @property
    def keys(self) -> set[UUID]:
        return {customer.key for customer in self._own}

    def _spellings_of(self, target: Target) -> Iterator[Customer]:
        links = {link.handle_key: link for link in links_of(all_keys_of([target.key]))}
        for link in links.values():
            with suppress(Unreadable):
                yield self._customer(open_handle(self._space, link))

    def _parties(self, item: StoredItem) -> list[frozenset[Customer]]:
        """The people whom an item names, each as the set of their handles."""
        parties = []
        for kind, handles in parties_in(item):
            personal = {self._customer(handle) for handle in handles if is_personal(handle, kind)}
            self._bystanders |= set(map(self._customer, handles)) - personal
            if personal:
                parties.append(frozenset(personal))
        return parties

    def _customer(self, handle: Handle) -> Customer:
        if handle not in self._customers:
            self._customers[handle] = customer_of(self._space, normalised(handle))
        return self._customers[handle]


def _country_code(number: str) -> int | None:
    """No country code is the start of another, so at most one of these is a code."""
    starts = (int(number[1 : 1 + length]) for length in (1, 2, 3))
    return next((code for code in starts if code in phonenumbers.COUNTRY_CODE_TO_REGION_CODE), None)


def _widened(
    named: set[Customer], parties: set[frozenset[Customer]], declared: set[frozenset[Customer]]
) -> set[Customer]:
    """Adds the handles that were sent together with these as one person's.

    Two phone numbers may be two people, so a handle of a type that `named` has counts only if an `identify`
    declared it. One that was ever sent beside such a stranger's, like a household's e-mail, is nobody's own.
    """
    own = named.union(*(party for party in declared if party & named))
    types = {(customer.handle.type, customer.handle.scope) for customer in own}
    beside: dict[bool, set[Customer]] = defaultdict(set)
    for party in parties:
        has_stranger = any((other.handle.type, other.handle.scope) in types for other in party - own)
        if has_stranger or party & own:
            beside[has_stranger] |= party
    return own | (beside[False] - beside[True])
