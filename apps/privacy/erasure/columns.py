"""Takes an erased handle out of the tables that are neither turns nor messages.

People type a customer's phone or address into a scenario's name or a ticket's reason, and runners quote turns.
`tests/privacy/inventory.toml` classifies every column, and a test fails when one that should be here is not.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from django.db.models import BinaryField, ExpressionWrapper, F, Model, Q, QuerySet

from apps.audit.actors import Actor
from apps.audit.models import Receipt, ReceiptNote
from apps.complaints.models import Referral
from apps.conversations.selectors import held_keys
from apps.core.chunks import in_chunks
from apps.core.crypto.vault import Unreadable
from apps.core.db.fields import EncryptedTextField
from apps.privacy.batches import locked_batch
from apps.privacy.erasure.spellings import Spelling
from apps.privacy.exports.removal import delete_packages_with_scores
from apps.privacy.holds import target_of
from apps.privacy.models import Erasure, LegalHold, ValueDrop
from apps.privacy.notes import delete_notes
from apps.replay.assertions import dump_assertions, load_assertions
from apps.replay.models import Judgement, Revision, Run, RunNote, Scenario, Stint, Switch
from apps.replay.notes import place_of
from apps.scores.models import Comment, Grade
from apps.scores.selectors import is_held_score
from apps.spaces.models import Space
from apps.turns.models import Promotion
from apps.turns.records.record import Build
from apps.webhooks.models import Delivery, Event

BATCH = 200


def _in_assertions(spelling: Spelling, stored: str) -> str:
    assertions = load_assertions(stored)
    changed = [spelling.erase_from(assertion) for assertion in assertions]
    return dump_assertions(assertions) if any(changed) else stored


def _in_build(spelling: Spelling, stored: str) -> str:
    build = msgspec.json.decode(stored, type=Build)
    return msgspec.json.encode(build).decode() if spelling.erase_from(build) else stored


@dataclass(frozen=True)
class Column:
    model: type[Model]
    name: str
    erase: Callable[[Spelling, Any], Any] = Spelling.erase_from_values
    # The path from a row to its space.
    space: str = "space"
    # The rows that a legal hold keeps as they are.
    held: Q | None = None
    # For a column that a person's package copies: the path from a score to its row.
    from_score: str = ""
    # For a column that the space's key encrypts: the place of its payload, from its row's key.
    place: Callable[[Any], str] | None = None

    def cleaned(self, space: Space, rows: QuerySet[Any], spelling: Spelling) -> Iterator[tuple[Any, Any]]:
        """Yields the key of each row that has the handle, and its value without it."""
        field: Any = self.model._meta.get_field(self.name)
        is_encrypted = isinstance(field, EncryptedTextField)
        # The value is decrypted below, so that a damaged row does not end the query.
        cell = ExpressionWrapper(F(self.name), BinaryField()) if is_encrypted else F(self.name)
        for key, value in rows.values_list("pk", cell).iterator():
            with suppress(Unreadable, msgspec.DecodeError):
                if self.place:
                    value = space.vault.decrypt(value, self.place(key)).decode()
                elif is_encrypted:
                    value = field.from_db_value(value)
                if (clean := self.erase(spelling, value)) == value:
                    continue
                if self.place:
                    clean = space.vault.encrypt(clean.encode(), self.place(key))
                yield key, clean[: field.max_length] if field.max_length else clean


_OF_HELD_CONVERSATION = Q(conversation__held=True)
COLUMNS = [
    Column(Scenario, "name"),
    Column(Scenario, "stored_assertions", _in_assertions),
    Column(Revision, "stored_assertions", _in_assertions, space="scenario__space"),
    Column(Run, "build_json", _in_build),
    Column(Judgement, "assertions", space="run__space"),
    Column(Judgement, "turns", space="run__space"),
    Column(Stint, "agent", space="source__space"),
    Column(Switch, "agent"),
    Column(Event, "data"),
    Column(Delivery, "body"),
    Column(Erasure, "reason"),
    Column(ValueDrop, "reason"),
    *(Column(LegalHold, name, held=Q(released_at=None)) for name in ("reason", "release_reason")),
    *(Column(Promotion, name, held=_OF_HELD_CONVERSATION) for name in ("note", "ticket")),
    *(Column(Referral, name, held=_OF_HELD_CONVERSATION) for name in ("reason", "ticket", "answer")),
    *(Column(Grade, name, from_score="grade") for name in ("name", "label")),
    Column(
        Comment,
        "payload",
        space="score__space",
        held=is_held_score("score__"),
        from_score="comment",
        place=Comment.place_of,
    ),
]
# A receipt holds the digest of its note, so a note is deleted instead of being changed.
_NOTES = Column(ReceiptNote, "text")


def erase_from_columns(
    space: Space, spelling: Spelling, record: Callable[[Counter[str]], None], *, actor: Actor
) -> int:
    """Returns how many mentions a legal hold keeps. `record` gets each batch's counts, in its transaction."""
    held = 0
    for column in COLUMNS:
        rows = column.model._default_manager.filter(Q((column.space, space)))
        for keys in in_chunks([key for key, _clean in column.cleaned(space, rows, spelling)], BATCH):
            with locked_batch(space.id):
                found = column.model._default_manager.filter(pk__in=keys)
                list(found.select_for_update().order_by("pk").values_list("pk"))
                free = found.exclude(column.held) if column.held else found
                held += found.count() - free.count()
                if column.from_score:
                    copied = space.scores.filter(Q((f"{column.from_score}__in", free)))
                    delete_packages_with_scores(space, copied, "erasure")
                for key, clean in list(column.cleaned(space, free, spelling)):
                    found.filter(pk=key).update(**{column.name: clean})
    _delete_answers(space, spelling)
    return held + _erase_from_run_notes(space, spelling) + _delete_notes(space, spelling, record, actor)


def _delete_answers(space: Space, spelling: Spelling) -> None:
    for answer in space.answers.iterator():
        with suppress(Unreadable):
            if spelling.erase(text := answer.body().decode()) != text:
                answer.delete()


def _erase_from_run_notes(space: Space, spelling: Spelling) -> int:
    def cleaned(notes: QuerySet[RunNote]) -> Iterator[RunNote]:
        for note in notes.iterator():
            with suppress(Unreadable):
                remarks = msgspec.json.decode(space.vault.decrypt(note.payload, place_of(note)))
                if (clean := spelling.erase_from_values(remarks)) != remarks:
                    note.payload = space.vault.encrypt(msgspec.json.encode(clean), place_of(note))
                    yield note

    held = 0
    for ids in in_chunks(
        [note.id for note in cleaned(RunNote.objects.filter(judgement__run__space=space))], BATCH
    ):
        with locked_batch(space.id):
            found = RunNote.objects.filter(id__in=ids)
            kept = found.filter(Q(turn__conversation__held=True) | Q(turn__task__held=True))
            held += kept.count()
            RunNote.objects.bulk_update(list(cleaned(found.exclude(id__in=kept.values("id")))), ["payload"])
    return held


def _delete_notes(
    space: Space, spelling: Spelling, record: Callable[[Counter[str]], None], actor: Actor
) -> int:
    receipts = Receipt.objects.filter(chain_id=space.id).exclude(note_digest="")
    notes = ReceiptNote.objects.filter(receipt_id__in=receipts.values("receipt_id"))
    held = 0
    for ids in in_chunks([key for key, _clean in _NOTES.cleaned(space, notes, spelling)], BATCH):
        with locked_batch(space.id):
            holds = [str(target_of(hold)) for hold in space.legal_holds.filter(released_at=None)]
            under_hold = Q(conversation_key__in=held_keys(space)) | Q(target__in=holds)
            deleted = delete_notes(space, Q(receipt_id__in=ids) & ~under_hold, actor=actor)
            held += notes.filter(receipt_id__in=ids).count()
            record(Counter(notes=deleted))
    return held
