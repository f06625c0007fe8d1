"""Stores each name and label once, and limits how many of them a sender has in use.

They are kept in clear and fill menus and totals, so a request id sent as a name must not multiply them.
"""

import unicodedata
from datetime import timedelta

from django.utils import timezone
from django.utils.translation import gettext as _

from apps.core.days import day_of
from apps.core.errors import Invalid
from apps.core.masking import mask_text
from apps.scores.meaning import KNOWN_NAMES, stored_name
from apps.scores.models import Grade
from apps.spaces.models import Source, Space

LONGEST = 64
MOST_NAMES = 50
# For one name.
MOST_LABELS = 20
# This label is always allowed.
OTHER = "other"
# A name or label that was not used for this long makes room for another.
IN_USE_FOR = timedelta(days=7)


def clean_label(text: str, field: str = "label") -> str:
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    if len(text) > LONGEST or any(unicodedata.category(letter) == "Cc" for letter in text):
        raise Invalid(field, _("write at most %(most)d printable characters") % {"most": LONGEST})
    return mask_text(text, {})[:LONGEST]


def clean_name(text: str) -> str:
    if not (name := clean_label(text, "name")):
        raise Invalid("name", _("required"))
    return stored_name(name)


class Allowance:
    """The grades of one source, or of all the space's people. Needs `lock_keeping`."""

    def __init__(self, space: Space, source: Source | None) -> None:
        self._space, self._source, self._today = space, source, day_of(timezone.now())
        in_use = space.grades.filter(source=source, last_used_on__gte=self._today - IN_USE_FOR)
        self._in_use: dict[str, dict[str, Grade]] = {}
        for grade in in_use:
            self._in_use.setdefault(grade.name, {})[grade.label] = grade

    def has_room_for(self, name: str, label: str) -> bool:
        labels = self._in_use.get(name, {})
        return label in ("", OTHER, *labels) or len(labels.keys() - {"", OTHER}) < MOST_LABELS

    def grade(self, name: str, label: str) -> Grade:
        grade = self._in_use.get(name, {}).get(label) or self._admit(name, label)
        if grade.last_used_on != self._today:
            grade.last_used_on = self._today
            grade.save(update_fields=["last_used_on"])
        return grade

    def _admit(self, name: str, label: str) -> Grade:
        own_names = self._in_use.keys() - set(KNOWN_NAMES)
        if name not in KNOWN_NAMES and name not in own_names and len(own_names) >= MOST_NAMES:
            cause = _("a sender may use %(most)d names in a week. Do not put an id in the name")
            raise Invalid("name", cause % {"most": MOST_NAMES}, code="too_many_score_names")
        if not self.has_room_for(name, label):
            cause = _("a name may have %(most)d labels in a week. Send free text as the comment")
            raise Invalid("label", cause % {"most": MOST_LABELS}, code="too_many_score_labels")
        facts = {"source": self._source, "name": name, "label": label}
        grades = self._space.grades
        grade = grades.filter(**facts).first() or grades.create(last_used_on=self._today, **facts)
        self._in_use.setdefault(name, {})[label] = grade
        return grade
