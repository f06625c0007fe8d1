"""Works out what typed text refers to. Complaints, holds, erasure, Audit and exports all ask here.

`resolve` tries each text as a conversation id, a task id, a turn id, a phone number, an e-mail address and any
other id of a customer, in the same few queries for any number of texts. It never picks between matches: two
customers in one answer may be two people, and it is for the caller to show both.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.utils.translation import gettext as _

from apps.conversations.customers import Customer, customer_of, customers_with_ids, links_of
from apps.conversations.handles import Handle
from apps.conversations.identity import as_ids
from apps.conversations.models import Alias, Conversation
from apps.conversations.selectors import conversation_key, task_key
from apps.conversations.typed_handles import Typed, read_typed, without_invisibles
from apps.core.chunks import in_chunks
from apps.spaces.models import Space
from apps.turns.models import Turn

_UUID = re.compile(r"[0-9A-F]{8}(-[0-9A-F]{4}){3}-[0-9A-F]{12}", re.IGNORECASE)
_COULD_BE_AN_ID = re.compile(r"\S*\d\S*|\w+([-_:.]\w+)+")


@dataclass(frozen=True)
class Resolution:
    text: str
    # The ways in which the text may have been sent as an id.
    ids: list[str]
    # The stored conversations and tasks that it is an id of, by key, each with the id that matched.
    # That id is empty for a conversation that was found through one of its turns.
    conversations: dict[UUID, str]
    # The stored customers that it is a handle of.
    customers: list[Customer]
    # The phone numbers and addresses in it for which nothing is stored, the likeliest first.
    unseen: list[Customer]
    # Why the text could not be read, if it could not. It explains an answer that has no matches.
    problem: str


def resolve(space: Space, texts: Sequence[str]) -> list[Resolution]:
    typed = [read_typed(space, text) for text in texts]
    ids = [_ids(text, read.handles) for text, read in zip(texts, typed, strict=True)]
    contacts = [list(dict.fromkeys(customer_of(space, handle) for handle in read.handles)) for read in typed]

    every_id = {name for names in ids for name in names}
    by_id = _conversations_by_id(space, every_id)
    customers_by_id = customers_with_ids(space, every_id)
    seen = _seen({customer.key for customers in contacts for customer in customers})

    resolutions = []
    for text, read, names, own in zip(texts, typed, ids, contacts, strict=True):
        found = [customer for customer in own if customer.key in seen]
        found += [customer for name in names for customer in customers_by_id[name]]
        conversations = {key: label for name in names for key, label in by_id[name].items()}
        unseen = [customer for customer in own if customer.key not in seen]
        resolutions.append(
            Resolution(text, names, conversations, list(dict.fromkeys(found)), unseen, _problem(names, read))
        )
    return resolutions


def _ids(text: str, handles: list[Handle]) -> list[str]:
    """Ids are exact, but a pasted one brings punctuation with it, and a UUID is shown in either case."""
    bare = without_invisibles(text).strip("\"'`“”<>,; ")
    names = [bare, text, bare.rstrip("."), *([bare.lower(), bare.upper()] if _UUID.fullmatch(bare) else [])]
    # Many agents use the customer's number or address as the conversation's id.
    names += [name for handle in handles for name in as_ids(handle)]
    return list(dict.fromkeys(names))


def _problem(ids: list[str], typed: Typed) -> str:
    if typed.problem or typed.handles or _COULD_BE_AN_ID.fullmatch(ids[0]):
        return typed.problem
    return _("This has no phone number or e-mail address in it, and does not look like an id.")


def _conversations_by_id(space: Space, ids: set[str]) -> dict[str, dict[UUID, str]]:
    found: dict[str, dict[UUID, str]] = {name: {} for name in ids}
    for names in in_chunks(name for name in ids if name.isprintable()):
        turns = Turn.objects.filter(space=space, turn_id__in=names)
        for name, key in turns.values_list("turn_id", "conversation_id"):
            found[name][key] = ""
    keys = {key_of(space, name): name for name in ids for key_of in (conversation_key, task_key)}
    for chunk in in_chunks(keys):
        stored = Conversation.objects.filter(id__in=chunk).values_list("id", flat=True)
        aliases = Alias.objects.filter(alias_key__in=chunk).values_list("alias_key", flat=True)
        for key in stored.union(aliases):
            found[keys[key]][key] = keys[key]
    return found


def _seen(keys: set[UUID]) -> set[UUID | None]:
    return {
        key
        for chunk in in_chunks(keys)
        for pair in links_of(chunk).values_list("handle_key", "customer_key").distinct()
        for key in pair
    }
