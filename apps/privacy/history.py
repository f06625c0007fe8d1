"""Answers "who read or changed this?" for a conversation, a task or a customer.

The answer is made of receipts, which outlast what they describe, so it also works after expiry or erasure.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import gettext as _

from apps.audit.models import Receipt
from apps.conversations.customers import all_keys_of, conversations_of
from apps.conversations.handles import Handle, handle_key
from apps.conversations.identity import bare_document, spellings, value_key
from apps.conversations.models import ReceiptLink, UnlinkedPeriod
from apps.conversations.selectors import conversation_key, task_key, with_aliases
from apps.privacy.models import Reach, TargetKind
from apps.privacy.selectors import holds_on_any
from apps.privacy.targets import Target, target_by_key, typed_targets
from apps.spaces.models import Space
from apps.turns.queries.resolver import resolve

MOST_CONVERSATIONS = 5000
MOST_SUBJECTS = 20

_SUBJECT = re.compile(r"(conversation|task|handle):([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_START_OF_KEY = re.compile(r"(?:(?:conversation|task|handle|person)[: ])?([0-9a-f][0-9a-f-]{7,35})")
# Acts that leave several receipts: the member of `detail` that ties them together, and their actions.
_SERIES = {
    "hold_id": ("legal_hold.created", "legal_hold.released"),
    "request_id": ("privacy.forget", "erasure.reapplied", "erasure.completed", "erasure.objects_read"),
    "drop_id": ("values.drop_requested", "values.dropped"),
}


@dataclass(frozen=True)
class History:
    # A subquery of the receipts' numbers.
    seqs: QuerySet
    # What these receipts cannot tell, in words for the reader.
    caveats: list[str]


def subject_named(text: str) -> Target | None:
    """Reads `str(target)`, which is how receipts and Audit's addresses name a subject."""
    named = _SUBJECT.fullmatch(text)
    return Target(named[1], UUID(named[2])) if named else None


def find_subjects(space: Space, text: str) -> list[Target]:
    """What the text is an id, a handle or the start of a key of, whether it is stored or only in receipts."""
    stored = typed_targets(space, text).stored
    [found] = resolve(space, [text])
    receipts = Receipt.objects.filter(chain_id=space.id)
    ids = [name for name in found.ids if name.isprintable()]

    kinds = {conversation_key(space, name): "conversation" for name in ids}
    kinds |= {task_key(space, name): "task" for name in ids}
    known = {
        *receipts.filter(conversation_key__in=kinds).values_list("conversation_key", flat=True).distinct(),
        *ReceiptLink.objects.filter(key__in=kinds).values_list("key", flat=True).distinct(),
        *Reach.objects.filter(key__in=kinds).values_list("key", flat=True),
    }
    gone = [Target(kind, key) for key, kind in kinds.items() if key in known]

    handles = [spelling for customer in found.unseen for spelling in spellings(customer.handle)]
    gone += conversations_of_turn(space, ids) + _customers_in_receipts(space, ids, handles)
    taken = all_keys_of(target.key for target in stored) | with_aliases(target.key for target in stored)
    gone = [target for target in gone + _by_start_of_key(space, text) if target.key not in taken]
    return [*stored, *{target.key: target for target in gone}.values()][:MOST_SUBJECTS]


def conversations_of_turn(space: Space, ids: list[str]) -> list[Target]:
    """Looks in receipts too, since the turn may be gone."""
    named = Receipt.objects.filter(chain_id=space.id, target__in=[f"turn:{name}" for name in ids])
    keys = {
        *named.values_list("conversation_key", flat=True).distinct(),
        *space.turns.filter(turn_id__in=ids).values_list("conversation_id", flat=True),
    }
    return [Target("conversation", key) for key in keys if key]


def _customers_in_receipts(space: Space, ids: list[str], handles: list[Handle]) -> list[Target]:
    """Customers who were held or erased, and of whom nothing else may be left."""
    # Earlier releases linked no receipt to an id's value, so the handles that it most often was are tried too.
    scopes = [None, *(source.id_scope for source in space.sources.only("name", "first_name"))]
    handles = [*handles, *(Handle("app_user_id", ids[0], scope) for scope in scopes if ids)]
    values = [value_key(space, spelling) for name in ids for spelling in (name, bare_document(name))]
    receipts = Receipt.objects.filter(chain_id=space.id).values_list("target", flat=True)
    targets = {
        *receipts.filter(target__in=[f"handle:{handle_key(space, handle)}" for handle in handles]),
        *receipts.filter(seq__in=ReceiptLink.objects.filter(key__in=values).values("seq")),
    }
    return list(filter(None, map(subject_named, sorted(targets))))


def _by_start_of_key(space: Space, text: str) -> list[Target]:
    """Pages show a key by its first 8 digits."""
    start = _START_OF_KEY.fullmatch(text.strip().lower())
    digits = start[1].replace("-", "") if start else ""
    if not 8 <= len(digits) <= 32:
        return []
    bounds = UUID(digits.ljust(32, "0")), UUID(digits.ljust(32, "f"))
    receipts = Receipt.objects.filter(chain_id=space.id)
    sources: list[tuple[QuerySet, str]] = [
        (space.conversations.all(), "id"),
        (receipts, "conversation_key"),
        (ReceiptLink.objects.filter(space=space), "key"),
    ]
    found = {
        key: target_by_key(space, key) or Target("conversation", key)
        for rows, column in sources
        for key in rows.filter(Q((f"{column}__range", bounds))).values_list(column, flat=True).distinct()
    }
    for requests in (space.legal_holds, space.erasures):
        for kind, key in requests.filter(target_key__range=bounds).values_list("target_kind", "target_key"):
            found[key] = Target(kind, key)
    return list(found.values())


def history_of(space: Space, subjects: Collection[Target]) -> History:
    customers = all_keys_of(subject.key for subject in subjects if subject.is_handle)
    # An erasure deletes a customer's links, but remembers which conversations it reached.
    erased = Reach.objects.filter(erasure__space=space, erasure__target_key__in=customers, shared=False)
    every = with_aliases(
        {subject.key for subject in subjects if not subject.is_handle}
        | conversations_of(customers)
        | set(erased.values_list("key", flat=True))
    )
    keys = sorted(every)[:MOST_CONVERSATIONS]

    chain = Receipt.objects.filter(chain_id=space.id)
    # Each part is read from an index of its own. With one OR, the database would read every receipt.
    direct = (
        ReceiptLink.objects.filter(space=space, key__in=keys)
        .values("seq")
        .union(
            chain.filter(conversation_key__in=keys).values("seq"),
            chain.filter(target__in=[f"{TargetKind.HANDLE}:{key}" for key in customers]).values("seq"),
        )
    )
    reaching = Reach.objects.filter(key__in=keys).values("erasure_id")
    erasure_ids = set(map(str, space.erasures.filter(id__in=reaching).values_list("id", flat=True)))
    series = _series_of(space, [*keys, *customers], erasure_ids, chain.filter(seq__in=direct))
    parts = [
        chain.filter(action__in=_SERIES[member]).filter(Q((f"detail__{member}__in", ids))).values("seq")
        for member, ids in series.items()
        if ids
    ]
    # The receipts of an erasure's deletions have the erasure as their target. An erasure that only took a
    # mention out of these conversations deleted nothing of theirs.
    by_id = chain.filter(seq__in=direct, action="privacy.forget", conversation_key__isnull=False)
    erasure_ids.update(detail.get("request_id") for detail in by_id.values_list("detail", flat=True))
    deletions = chain.filter(target__in=[f"erasure:{request_id}" for request_id in erasure_ids])
    seqs = chain.filter(seq__in=direct).values("seq").union(deletions.values("seq"), *parts)
    return History(seqs, _caveats(space, of_customer=bool(customers), left_out=len(every) - len(keys)))


def _series_of(
    space: Space, keys: list[UUID], erasure_ids: set[str], direct: QuerySet[Receipt]
) -> dict[str, set[str]]:
    """Returns the ids of the holds, erasures and drops of these keys, under the names that receipts use."""
    series = {
        "hold_id": {str(hold.id) for hold in holds_on_any(space, keys, with_released=True)},
        "request_id": set(erasure_ids),
        "drop_id": set(),
    }
    actions = [action for actions in _SERIES.values() for action in actions]
    for detail in direct.filter(action__in=actions).values_list("detail", flat=True):
        for member in series.keys() & detail.keys():
            series[member].add(detail[member])
    return series


def _caveats(space: Space, *, of_customer: bool, left_out: int) -> list[str]:
    caveats = [_("Expiry is recorded in bulk, so no receipt says when a given conversation expired.")]
    if of_customer:
        caveats.append(
            _("A conversation that has expired is no longer tied to its customer. Search by its id.")
        )
    if left_out:
        too_many = _("This customer has too many conversations to search at once. %(count)d are left out.")
        caveats.append(too_many % {"count": left_out})
    if period := UnlinkedPeriod.objects.filter(space=space).first():
        older = _(
            "Receipts up to %(day)s were written by an earlier release, which did not always note the "
            "conversations involved. Its CSV exports, value drops, and reads of several turns that have since "
            "been deleted may be missing here."
        )
        caveats.append(older % {"day": date_format(timezone.localtime(period.until), "SHORT_DATE_FORMAT")})
    return caveats
