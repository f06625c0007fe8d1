"""How the forms describe modes, pins and features."""

from dataclasses import dataclass
from typing import Any

from django.utils.translation import gettext_lazy as _


@dataclass(frozen=True)
class Mode:
    value: str
    leaves: Any
    kept: Any
    replay: Any
    replays: bool


MODES = (
    Mode(
        "hash_only",
        leaves=_("A digest and the size of each value. The SDK still sends message text, and we drop it."),
        kept=_("Digests, and the times of messages. No values and no message text."),
        replay=_("No: there is nothing to play back."),
        replays=False,
    ),
    Mode(
        "pointer",
        leaves=_("A pointer and a digest of each value, and message text. Values go to your own store."),
        kept=_(
            "Pointers and digests. Message text is kept too, masked and encrypted, since replay needs it."
        ),
        replay=_("Yes, from a runner that can read your store."),
        replays=True,
    ),
    Mode(
        "stored",
        leaves=_("Every value, such as tool arguments and results, and message text."),
        kept=_("Values and message text, masked and encrypted."),
        replay=_("Yes."),
        replays=True,
    ),
)

PIN_MEANINGS = {
    "prompts": _("The version of each prompt"),
    "corpus_digest": _("The documents that the agent searches"),
    "model": _("The model that answered"),
    "assembler": _("The code that builds the prompt"),
    "tool_schemas": _("The schema of each tool"),
}

FEATURE_MEANINGS = {
    "turns": _(
        "Accepts and stores turns, spans and messages, and serves replay. While it is off nothing new is "
        "stored. What is already stored can still be read, and retention, holds, erasure and seals go on."
    ),
    "notifications": _(
        "Lets keys and people read this space's events from the feed: flagged turns, daily seals, erasures "
        "and diffs."
    ),
}

POINTER_SET_UP = """\
# An S3 bucket (needs boto3):
niadra.turns.store(s3_bucket="s3://your-bucket/turns")

# Or any store: write the bytes, and return where they are.
def put(key: str, data: bytes) -> str:
    your_store.write(key, data)
    return f"your-store://turns/{key}"

niadra.turns.store(put)"""
