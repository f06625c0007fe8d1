"""Classifies the fields of stored structs, and changes a struct's strings according to their class.

Masking, the erasure of mentions and value drops do not know any field by name. To add a field that can hold a
string, wrap its type in `Text`, `Reference` or `Opaque`, and all three treat it accordingly.
"""

from apps.core.classified.categories import Category, Opaque, Reference, Text, named_by
from apps.core.classified.walking import GONE, Rule, drop_text, rewrite

__all__ = [
    "GONE",
    "Category",
    "Opaque",
    "Reference",
    "Rule",
    "Text",
    "drop_text",
    "named_by",
    "rewrite",
]
