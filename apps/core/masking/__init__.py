"""Withholds card numbers, security codes, passwords and secrets before anything is written."""

from apps.core.masking.text import Counts, has_a_long_number, mask_text, mentions_card
from apps.core.masking.values import mask_value

__all__ = ["Counts", "has_a_long_number", "mask_text", "mask_value", "mentions_card"]
