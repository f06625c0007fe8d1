"""What each receipt says, for people."""

from typing import Any

from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from apps.audit.models import Receipt

# By topic, each action's words.
ACTIONS: dict[Any, dict[str, Any]] = {
    _("Reads"): {"case.exported": _("Exported a case file")},
}
_WORDS = {action: words for actions in ACTIONS.values() for action, words in actions.items()}


def plain_words(receipt: Receipt) -> str:
    """An action with no words of its own is spelled out from its name."""
    return str(_WORDS.get(receipt.action) or capfirst(receipt.action.replace(".", " ").replace("_", " ")))
